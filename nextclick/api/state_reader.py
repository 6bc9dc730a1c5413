"""Reading visitors from Redis for requests, which must be answered whether or not it is there."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.transport.consumer.work import TRANSIENT_ERRORS, describe_error
from streams.transport.redis.client import RedisAwayError
from streams.transport.redis.store import StateStore, Totals
from streams.visitors.behaviour import Behaviour, SessionRules

log = logging.getLogger("nextclick")

T = TypeVar("T")

_REST_S = 1.0  # after a failure, so that few requests wait for a Redis that hangs
_CLOCKS_EVERY_S = 0.5


class UnavailableError(Exception):
    """A server that the request needs is away."""


class StateReader:
    """Blocks. A wrong password or URL is refused at the start; a Redis that is merely away is not."""

    def __init__(self, settings: Settings, partitions: int, patience_s: float) -> None:
        self.behaviour = Behaviour(settings)  # with the workers' rules, once Redis has them
        self._settings = settings
        self._patience_s = patience_s
        self._rules: list[SessionRules] = []
        self._partitions = partitions
        self._store: StateStore | None = None
        self._clocks_ms = [0] * partitions
        self._clocks_at = self._failed_at = -_REST_S
        self.trouble: str | None = None
        try:
            self._store = StateStore(settings, patience_s)
        except RedisAwayError as error:
            self._fail(str(error))

    def _fail(self, cause: str) -> None:
        if self.trouble is None:
            log.warning("%s; requests do without it until it is back", cause)
        self.trouble, self._failed_at = cause, time.monotonic()

    def _ask(self, question: Callable[[StateStore], T]) -> T:
        if time.monotonic() - self._failed_at >= _REST_S:
            try:
                self._store = self._store or StateStore(self._settings, self._patience_s)
                answer, self.trouble = question(self._store), None
                return answer
            except (NextclickError, *TRANSIENT_ERRORS) as error:
                self._fail(describe_error(error))
        raise UnavailableError(self.trouble)

    def _follow(self, rules: list[SessionRules]) -> None:
        """Cut sessions as the workers do, whatever this server's own settings say."""
        if rules and rules != self._rules:
            if len(rules) > 1:
                log.warning("the workers disagree: some have %s, and some %s", *rules[:2])
            if rules[0] != self.behaviour.rules:
                log.warning("using the workers' %s, in place of %s", rules[0], self.behaviour.rules)
            self._rules, self.behaviour.rules = rules, rules[0]

    def visitors(self, user_ids: Sequence[str]) -> tuple[list[bytes], list[int]]:
        """Return each visitor's state, and the stream clock of their partition."""

        def read(store: StateStore) -> tuple[list[bytes], list[int]]:
            if time.monotonic() - self._clocks_at > _CLOCKS_EVERY_S:
                self._clocks_ms, rules = store.clocks_and_rules(self._partitions)
                self._clocks_at = time.monotonic()
                self._follow(rules)
            states, partitions = store.states(user_ids, self._partitions)
            return states, [self._clocks_ms[partition] for partition in partitions]

        return self._ask(read)

    def delete(self, user_id: str) -> None:
        self._ask(lambda store: store.delete(user_id))

    def totals(self) -> Totals:
        return self._ask(StateStore.totals)
