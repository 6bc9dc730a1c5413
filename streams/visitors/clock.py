"""The stream clock: the time according to the events, which no single visitor can move."""

from bisect import bisect_left
from collections import deque

import numpy as np

from streams.visitors.views import Views

_VISITORS = 101
_READINGS = 2048


class StreamClock:
    """The newest time among the latest visitors' events, leaving out times that stand far ahead of the rest.

    Wall time passes only through `advance`, which is called while the stream is caught up. So a backlog, or a
    log from years ago, runs by its own times. Times are kept as origins: event time less the elapsed time.
    """

    def __init__(self) -> None:
        self._elapsed_ms = self._last_click_ms = 0
        self._origins_ms: dict[int, int] = {}  # by visitor, least recently heard first
        self._origin_ms = self._median_ms = 0
        self._confirmed = False  # by a second visitor, or a stored reading
        self._readings: deque[tuple[int, int]] = deque(maxlen=_READINGS)  # wall time, stream time

    def observe(self, views: Views) -> None:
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
        decile_ms = ordered[
            max(count - 1 - max(count // 10, 1), 0)
        ]  # the top tenth, and at least one, may lie
        ceiling_ms = decile_ms + 2 * (decile_ms - self._median_ms)
        newest_ms = ordered[bisect_left(ordered, ceiling_ms + 1) - 1]
        newest_ms = int(origins_ms.max(initial=newest_ms, where=origins_ms <= ceiling_ms))
        # It goes back only on the word of a full sample, as when an old log follows today's clicks.
        goes_back = not self._confirmed or (count == _VISITORS and self._origin_ms > ceiling_ms)
        self._origin_ms = newest_ms if goes_back else max(self._origin_ms, newest_ms)
        self._confirmed |= count > 1

    def resume(self, time_ms: int) -> None:
        """Go on from a stored reading, unless events have set the clock already."""
        if time_ms and not self._origins_ms:
            self._origins_ms[0] = self._origin_ms = self._median_ms = time_ms - self._elapsed_ms
            self._confirmed = True
            self.note_reading(0)

    def advance(self, elapsed_ms: int) -> None:
        self._elapsed_ms += elapsed_ms

    def note_reading(self, wall_ms: int) -> None:
        """Remember the stream's time at a moment when it was caught up."""
        self._readings.append((wall_ms, self.now_ms))

    def reading_before(self, wall_ms: int) -> int:
        """Return the last reading noted before that moment, or 0. It may be called from another thread."""
        readings = self._readings
        at = bisect_left(readings, (wall_ms,))
        return readings[at - 1][1] if at else 0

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
