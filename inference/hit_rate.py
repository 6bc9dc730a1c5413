"""The live hit rate and MRR: how often a visitor's next item was in their previous list, and how high."""

from collections import Counter

import numpy as np

from inference.rank_metrics import CUTOFF, is_move, reciprocal_rank
from inference.ranking.lists import Lists
from streams.jit.kernels import Longs, Records, kernel
from streams.jit.strings import NO_KEY
from streams.visitors.views import Views

_VISITORS = 1 << 17  # slots for visitors' last lists; a list that is overwritten is never scored
_LAST_LIST = np.dtype([("session", np.int64), ("item", np.int64), ("keys", np.int32, CUTOFF)])


@kernel
def _judge(last_lists: Records, views: Views, lists: Lists, totals: Longs) -> None:
    """Add to `totals`: the lists scored, the hits, and the hits' reciprocal ranks in millionths."""
    for row in range(len(views.rows)):
        view = views.rows[row]
        last, item = last_lists[view.user & (_VISITORS - 1)], views.events[view.event].item
        session = view.user ^ view.session_start_ms
        judged = last.session == session and is_move(last.item, item, NO_KEY)
        totals[0] += judged
        for rank in range(CUTOFF):
            if judged and last.keys[rank] == np.int32(item):
                totals[1] += 1
                totals[2] += int(1_000_000 * reciprocal_rank(rank + 1, CUTOFF))
            last.keys[rank] = np.int32(lists.keys[row, rank]) if rank < lists.sizes[row] else 0
        last.session, last.item = session, item


class HitRate:
    """Scores one model version's lists against each visitor's next event."""

    def __init__(self, version: str | None) -> None:
        self._names = [f"{name}:{version or 'none'}" for name in ("judged", "hits", "rr_millionths")]
        self._last_lists = np.zeros(_VISITORS, _LAST_LIST)

    def judge(self, views: Views, lists: Lists) -> Counter[str]:
        """Score each visitor's previous list against their new event, and remember the new lists."""
        _judge(self._last_lists, views, lists, totals := np.zeros(3, np.int64))
        return Counter(dict(zip(self._names, totals.tolist(), strict=True)))
