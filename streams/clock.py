"""The stream clock: what time it is by the events, in a way that no single visitor decides."""

from statistics import median_low

import numpy as np

from streams.views import Views

_VISITORS = 101


class StreamClock:
    """The median time of the latest visitors, each moved on by the time that has passed since.

    Wall time passes only through `advance`, which is called while the stream is caught up. So a backlog,
    or a log from years ago, runs by its own times.
    """

    def __init__(self) -> None:
        self._elapsed_ms = 0
        self._last_click_ms = 0
        self._origins_ms: dict[int, int] = {}  # by visitor, oldest first: event time less elapsed time

    def observe(self, views: Views) -> None:
        if len(views.rows):
            self._last_click_ms = self._elapsed_ms
        sample = views.rows[:: len(views.rows) // _VISITORS + 1]
        times_ms = views.events["time_ms"][sample["event"]] - np.int64(self._elapsed_ms)
        for user, origin_ms in zip(sample["user"].tolist(), times_ms.tolist(), strict=True):
            self._origins_ms.pop(user, None)
            self._origins_ms[user] = origin_ms
            if len(self._origins_ms) > _VISITORS:
                del self._origins_ms[next(iter(self._origins_ms))]

    def resume(self, time_ms: int) -> None:
        """Go on from a stored reading, unless events have set the clock already."""
        if time_ms and not self._origins_ms:
            self._origins_ms[0] = time_ms - self._elapsed_ms

    def advance(self, elapsed_ms: int) -> None:
        self._elapsed_ms += elapsed_ms

    @property
    def now_ms(self) -> int:
        """The stream's time, or 0 before any event."""
        return median_low(self._origins_ms.values()) + self._elapsed_ms if self._origins_ms else 0

    @property
    def quiet_ms(self) -> int:
        """How long the caught-up stream has been without a click."""
        return self._elapsed_ms - self._last_click_ms
