"""The workers' counters, as the page reads them."""

import math
from typing import Any

from nextclick.monitoring.figures import Figures


def for_page(figures: Figures) -> dict[str, Any]:
    """Every count is since Redis was empty: the page takes rates from two readings."""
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
