"""Summary statistics of repeated runs."""

import statistics
import sys
from collections.abc import Mapping, Sequence

Figures = dict[str, float]


def rounded(figures: Mapping[str, float]) -> Figures:
    """Keep three significant digits, and every digit before the point."""
    return {
        name: round(value) if abs(value) >= 100 else float(f"{value:.3g}") for name, value in figures.items()
    }


def prefixed(prefix: str, figures: Mapping[str, float]) -> Figures:
    return {prefix + name: value for name, value in figures.items()}


def noted(label: str, figures: Figures) -> Figures:
    """Show a measurement on stderr as soon as it is made."""
    print(label, rounded(figures), file=sys.stderr, flush=True)
    return figures


def medians(runs: Sequence[Mapping[str, float]], spread: Sequence[str] = ()) -> Figures:
    """Return each figure's median. Those with one of `spread` in their name also get `_min` and `_max`."""
    summary = {}
    for name in runs[0]:
        values = [run[name] for run in runs]
        summary[name] = statistics.median(values)
        if any(part in name for part in spread):
            summary |= {f"{name}_min": min(values), f"{name}_max": max(values)}
    return rounded(summary)
