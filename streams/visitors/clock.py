"""The stream clock: the current time according to the events. No single visitor can move it."""

from bisect import bisect_left

import numpy as np

from streams.visitors.views import Views

MAX_LAG_MS = 2 * 86_400_000  # a time further behind is from an old log, and not from a slow clock
_VISITORS = 101


class StreamClock:
    """The newest event time among the latest 101 visitors, leaving out times far ahead of the rest.

    Wall time counts only through `advance`, which is called while the stream is caught up. So a backlog, or a
    log from years ago, runs by its own times. Each time is kept as an origin: the event's time minus the wall
    time that had been counted when it came.
    """

    def __init__(self) -> None:
        self._elapsed_ms = self._last_click_ms = 0
        self._origins_ms: dict[int, int] = {}  # by visitor, least recently seen first
        self._origin_ms = self._median_ms = 0
        self._confirmed = False  # by a second visitor, or a stored reading
        self._settled_origin_ms: int | None = None

    def observe(self, views: Views, wall_ms: int) -> None:
        """Update the clock from a sample of a batch's accepted events."""
        if not len(views.rows):
            return
        self._last_click_ms = self._elapsed_ms
        origins_ms = views.events["time_ms"][views.rows["event"]] - np.int64(self._elapsed_ms)
        sample = slice(None, None, len(origins_ms) // _VISITORS + 1)
        for user, origin_ms in zip(
            views.rows["user"][sample].tolist(), origins_ms[sample].tolist(), strict=True
        ):
            self._origins_ms.pop(user, None)
            self._origins_ms[user] = origin_ms
            if len(self._origins_ms) > _VISITORS:
                del self._origins_ms[next(iter(self._origins_ms))]

        ordered = sorted(self._origins_ms.values())
        count, self._median_ms = len(ordered), ordered[(len(ordered) - 1) // 2]
        # The top tenth of the visitors, and at least one, may have wrong clocks.
        decile_ms = ordered[max(count - 1 - max(count // 10, 1), 0)]
        ceiling_ms = decile_ms + 2 * (decile_ms - self._median_ms)
        if 0 <= wall_ms - self._elapsed_ms - decile_ms <= MAX_LAG_MS:  # live traffic, however thin
            ceiling_ms = max(ceiling_ms, wall_ms - self._elapsed_ms)
        newest_ms = ordered[bisect_left(ordered, ceiling_ms + 1) - 1]
        newest_ms = int(origins_ms.max(initial=newest_ms, where=origins_ms <= ceiling_ms))
        # Once confirmed, it goes back only if a full sample says so, as when an old log is replayed.
        goes_back = not self._confirmed or (count == _VISITORS and self._origin_ms > ceiling_ms)
        self._origin_ms = newest_ms if goes_back else max(self._origin_ms, newest_ms)
        self._confirmed |= count > 1

    def resume(self, time_ms: int) -> None:
        """Start from a stored time, unless events have already set the clock."""
        if time_ms and not self._origins_ms:
            self._origins_ms[0] = self._origin_ms = self._median_ms = time_ms - self._elapsed_ms
            self._confirmed = True
            self._settled_origin_ms = self._origin_ms

    def advance(self, elapsed_ms: int) -> None:
        self._elapsed_ms += elapsed_ms

    def settle(self, wall_ms: int) -> None:
        """Update `settled_ms`. Call it only while caught up. An old log does not displace the present."""
        if self._origins_ms and not (wall_ms - self.settled_ms <= MAX_LAG_MS < wall_ms - self.now_ms):
            self._settled_origin_ms = self._origin_ms

    @property
    def settled_ms(self) -> int:
        """The stream's time when it was last caught up, or 0. A backlog's clicks are never behind it."""
        return 0 if self._settled_origin_ms is None else self._settled_origin_ms + self._elapsed_ms

    @property
    def now_ms(self) -> int:
        """The stream's time, or 0 before any event."""
        return self._origin_ms + self._elapsed_ms if self._origins_ms else 0

    @property
    def median_ms(self) -> int:
        """The time that half of the latest visitors have reached, or 0 before any event."""
        return min(self._median_ms + self._elapsed_ms, self.now_ms)

    @property
    def quiet_ms(self) -> int:
        """How long the caught-up stream has been without a click."""
        return self._elapsed_ms - self._last_click_ms
