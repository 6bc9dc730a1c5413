"""Tracks whether a process is making progress, for its readiness and liveness probes."""

import time

READY_S = 5.0
LIVE_S = 60.0
_CAUGHT_UP_S = 1.0


class Progress:
    def __init__(self) -> None:
        self.lag = 0  # records that Kafka holds beyond the last fetch
        self._progressed_at = time.monotonic()
        self._caught_up = False
        self._blocked_by: str | None = "starting"

    def record_progress(self, lag: int, silence_s: float, rebuilding: bool) -> None:
        """Record a successful iteration. `silence_s` is the time since the slowest broker last answered."""
        self.lag = lag
        self._caught_up = lag == 0 and silence_s < _CAUGHT_UP_S
        if silence_s > READY_S:
            self.record_blocked("a partition's broker does not answer")
        else:
            self._progressed_at = time.monotonic()
            self._blocked_by = "rebuilding state from the events topic" if rebuilding else None

    def record_blocked(self, cause: str) -> None:
        """Report not ready, for this cause, until the next successful iteration."""
        self._blocked_by, self._caught_up = cause, False

    @property
    def caught_up(self) -> bool:
        """Whether a fetch within the last second showed no lag."""
        return self._caught_up and time.monotonic() - self._progressed_at < _CAUGHT_UP_S

    def unready(self) -> str | None:
        """Return why clicks are not being answered now, or None if they are."""
        return self._stalled(READY_S) or self._blocked_by

    def unhealthy(self) -> str | None:
        """Return why the process should be restarted, or None."""
        return self._stalled(LIVE_S)

    def _stalled(self, limit_s: float) -> str | None:
        if (stalled_s := time.monotonic() - self._progressed_at) <= limit_s:
            return None
        return f"no progress for {stalled_s:.0f} s: {self._blocked_by or 'a batch has not ended'}"
