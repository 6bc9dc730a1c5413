"""Whether a worker is getting on. A live process proves nothing: health means progress."""

import time

READY_S = 5.0
LIVE_S = 60.0
_CAUGHT_UP_S = 1.0


class Progress:
    def __init__(self) -> None:
        self.lag = 0  # records that Kafka holds beyond the last fetch
        self._progressed_at = time.monotonic()
        self._caught_up = False
        self._obstacle: str | None = "starting"

    def advanced(self, lag: int, silence_s: float, rebuilding: bool) -> None:
        """Note a round that ended well, with how long ago the slowest partition's broker last answered."""
        self.lag = lag
        self._caught_up = lag == 0 and silence_s < _CAUGHT_UP_S
        if silence_s > READY_S:
            self.held_up("a partition's broker does not answer")
        else:
            self._progressed_at = time.monotonic()
            self._obstacle = "rebuilding state from the events topic" if rebuilding else None

    def held_up(self, cause: str) -> None:
        self._obstacle, self._caught_up = cause, False

    @property
    def caught_up(self) -> bool:
        """Whether Kafka said just now that this worker has read all there is."""
        return self._caught_up and time.monotonic() - self._progressed_at < _CAUGHT_UP_S

    def unready(self) -> str | None:
        """Return why clicks are not being answered now, if they are not."""
        return self._stalled(READY_S) or self._obstacle

    def unhealthy(self) -> str | None:
        """Return why the worker is worth restarting, if it is."""
        return self._stalled(LIVE_S)

    def _stalled(self, limit_s: float) -> str | None:
        if (stalled_s := time.monotonic() - self._progressed_at) <= limit_s:
            return None
        return f"no progress for {stalled_s:.0f} s: {self._obstacle or 'a batch has not ended'}"
