"""Each model version's live hit rate and MRR on the next click, from the statistics that workers commit."""

from collections.abc import Mapping
from typing import NamedTuple


class LiveScore(NamedTuple):
    judged: int
    hit_rate: float
    mrr: float

    @property
    def hits(self) -> int:
        return round(self.hit_rate * self.judged)

    @property
    def reciprocal_ranks(self) -> float:
        return round(self.mrr * self.judged, 6)


def live_scores(statistics: Mapping[str, int]) -> dict[str, LiveScore]:
    """Return the score of each version that has had a list compared with a next click."""
    judged = {name.removeprefix("judged:"): n for name, n in statistics.items() if name.startswith("judged:")}
    return {
        version: LiveScore(
            n,
            statistics.get(f"hits:{version}", 0) / n,
            statistics.get(f"rr_millionths:{version}", 0) / 1e6 / n,
        )
        for version, n in judged.items()
        if n
    }
