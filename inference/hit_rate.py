"""The live hit rate: was a visitor's next item in the list before it?"""

from collections import Counter

import numpy as np

from inference.ranking.lists import Lists
from streams.jit.kernels import Longs, Records, kernel
from streams.jit.strings import NO_KEY
from streams.visitors.views import Views

_VISITORS = 1 << 17  # remembered at a time; one who is pushed out is left out of the sample
_PLACES = 20
_LAST = np.dtype([("session", np.int64), ("item", np.int64), ("keys", np.int32, _PLACES)])


@kernel
def _judge(memory: Records, views: Views, lists: Lists, totals: Longs) -> None:
    for row in range(len(views.rows)):
        view = views.rows[row]
        last, item = memory[view.user & (_VISITORS - 1)], views.events[view.event].item
        session = view.user ^ view.session_start_ms
        judged = last.session == session and item != NO_KEY and item != last.item
        totals[0] += judged
        for rank in range(_PLACES):
            if judged and last.keys[rank] == np.int32(item):
                totals[1] += 1
                totals[2] += 1_000_000 // (rank + 1)
            last.keys[rank] = np.int32(lists.keys[row, rank]) if rank < lists.sizes[row] else 0
        last.session, last.item = session, item


class HitRate:
    def __init__(self, version: str | None) -> None:
        self._names = [f"{name}:{version or 'none'}" for name in ("judged", "hits", "rr_millionths")]
        self._memory = np.zeros(_VISITORS, _LAST)

    def judge(self, views: Views, lists: Lists) -> Counter[str]:
        """Score the lists before these views' events, and remember their own."""
        _judge(self._memory, views, lists, totals := np.zeros(3, np.int64))
        return Counter(dict(zip(self._names, totals.tolist(), strict=True)))
