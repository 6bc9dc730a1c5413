"""The workers' counters, arranged for the page."""

from collections import Counter
from typing import Any

from streams.transport.owner import LATENCIES_MS

_BOUNDS = tuple(map(str, LATENCIES_MS))


def _under(counts: Counter[str], kind: str) -> dict[str, int]:
    prefix = f"{kind}:"
    return {name.removeprefix(prefix): n for name, n in counts.most_common() if name.startswith(prefix)}


def figures_of(outcomes: Counter[str], statistics: Counter[str]) -> dict[str, Any]:
    """Every count is since Redis was empty: the page takes rates from two readings."""
    return {
        "outcomes": {name: outcomes[name] for name in ("accepted", "duplicate", "ignored", "retimed")},
        "rejected": _under(outcomes, "rejected"),
        "latency": [
            {"bound_ms": None if bound == "inf" else int(bound), "events": statistics[f"latency_ms:{bound}"]}
            for bound in _BOUNDS
        ],
        "quality": {
            version: {
                "judged": judged,
                "hits": statistics[f"hits:{version}"],
                "reciprocal_ranks": statistics[f"rr_millionths:{version}"] / 1e6,
            }
            for version, judged in _under(statistics, "judged").items()
        },
    }
