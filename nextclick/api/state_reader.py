"""Reading visitors' state from Redis behind a circuit breaker, so that requests survive an outage."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.state.store import StateStore, Totals
from streams.transport.errors import TRANSIENT_ERRORS, describe_error
from streams.transport.redis.client import RedisAwayError
from streams.visitors.behaviour import Behaviour, SessionRules

log = logging.getLogger("nextclick")

T = TypeVar("T")

_BREAKER_OPEN_S = 1.0  # how long Redis is skipped after a failure, so that few requests wait for it
_CLOCKS_EVERY_S = 0.5


class UnavailableError(Exception):
    """Kafka or Redis is unavailable, and the request needs it."""


class StateReader:
    """Blocking reads of Redis. A wrong password or URL fails at start-up; an outage does not."""

    def __init__(self, settings: Settings, partitions: int, timeout_s: float) -> None:
        self.behaviour = Behaviour(settings)  # takes the workers' session rules once Redis has them
        self._settings = settings
        self._timeout_s = timeout_s
        self._session_rules: list[SessionRules] = []
        self._partitions = partitions
        self._store: StateStore | None = None
        self._clocks_ms = [0] * partitions
        self._clocks_at = self._failed_at = -_BREAKER_OPEN_S
        self.error: str | None = None
        try:
            self._store = StateStore(settings, timeout_s)
        except RedisAwayError as error:
            self._fail(str(error))

    def _fail(self, cause: str) -> None:
        if self.error is None:
            log.warning("%s; requests do without it until it is back", cause)
        self.error, self._failed_at = cause, time.monotonic()

    def _call(self, operation: Callable[[StateStore], T]) -> T:
        if time.monotonic() - self._failed_at >= _BREAKER_OPEN_S:
            try:
                self._store = self._store or StateStore(self._settings, self._timeout_s)
                answer, self.error = operation(self._store), None
                return answer
            except (NextclickError, *TRANSIENT_ERRORS) as error:
                self._fail(describe_error(error))
        raise UnavailableError(self.error)

    def _adopt(self, rules: list[SessionRules]) -> None:
        """Adopt the workers' session rules, whatever this server's own settings say."""
        if rules and rules != self._session_rules:
            if len(rules) > 1:
                log.warning("the workers disagree: some have %s, and some %s", *rules[:2])
            if rules[0] != self.behaviour.rules:
                log.warning("using the workers' %s, in place of %s", rules[0], self.behaviour.rules)
            self._session_rules, self.behaviour.rules = rules, rules[0]

    def visitors(self, user_ids: Sequence[str]) -> tuple[list[bytes], list[int]]:
        """Return each visitor's state, and the stream clock of their partition."""

        def read(store: StateStore) -> tuple[list[bytes], list[int]]:
            if time.monotonic() - self._clocks_at > _CLOCKS_EVERY_S:
                self._clocks_ms, rules = store.clocks_and_rules(self._partitions)
                self._clocks_at = time.monotonic()
                self._adopt(rules)
            states, partitions = store.states(user_ids, self._partitions)
            return states, [self._clocks_ms[partition] for partition in partitions]

        return self._call(read)

    def delete(self, user_id: str) -> None:
        self._call(lambda store: store.delete(user_id))

    def totals(self) -> Totals:
        return self._call(StateStore.totals)
