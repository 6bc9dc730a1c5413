"""The workers' counters, in the JSON form that the page reads."""

import math
from typing import Any

from nextclick.monitoring.figures import Figures


def for_page(figures: Figures) -> dict[str, Any]:
    """Return totals since Redis was empty. The page computes rates from two readings."""
    return {
        "outcomes": figures.outcomes | {"retimed": figures.retimed},
        "rejected": figures.rejected,
        "latency": [
            {"bound_ms": bound if math.isfinite(bound) else None, "events": events}
            for bound, events in figures.latency.items()
        ],
        "quality": {
            version: {"judged": score.judged, "hits": score.hits, "reciprocal_ranks": score.reciprocal_ranks}
            for version, score in figures.scores.items()
        },
    }
