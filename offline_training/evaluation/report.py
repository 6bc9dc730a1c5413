"""Renders an evaluation as one self-contained web page."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from offline_training.evaluation.results import ENGINE, METRIC_TITLES, Evaluation

FAINTEST = 0.001  # the lowest probability that the heat map shades


class Axis(NamedTuple):
    ticks: list[float]

    def at(self, value: float) -> float:
        """Return how far along the axis `value` lies, in per cent."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def axis_over(values: list[float], max_steps: int = 5) -> Axis:
    """Return an axis that spans `values`, with ticks at round numbers."""
    low, high = min(values), max(values)
    rough = ((high - low) or 1) / max_steps
    step = next(size for n in (1, 2, 5, 10) if (size := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return Axis([round(n * step, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)])


def _shade(probability: float) -> float:
    """Map FAINTEST to 0 and 1 to 1 on a log scale, or self-transitions would hide all the others."""
    return round(1 - math.log(max(probability, FAINTEST)) / math.log(FAINTEST), 2)


def _utc_minute(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M}"


def render_report(evaluation: Evaluation, log_name: str) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"axis_over": axis_over, "ENGINE": ENGINE, "METRIC_TITLES": METRIC_TITLES}
    environment.filters |= {"shade": _shade, "utc_minute": _utc_minute, "spec": format}
    return environment.get_template("report.html").render(evaluation=evaluation, log_name=log_name)
