"""Reading visitors from Redis for requests, which must be answered whether or not it is there."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from streams.errors import NextclickError
from streams.settings import StateSettings
from streams.transport.redis_client import RedisAwayError
from streams.transport.store import Store, Totals
from streams.transport.work import PASSING_FAULTS, describe_fault

log = logging.getLogger("nextclick")

T = TypeVar("T")

_PATIENCE_S = 0.25
_REST_S = 1.0  # after a failure, so that few requests wait for a Redis that hangs
_CLOCKS_EVERY_S = 0.5


class UnavailableError(Exception):
    """A server that the request needs is away."""


class Readings:
    """Blocks. A wrong password or URL is refused at the start; a Redis that is merely away is not."""

    def __init__(self, settings: StateSettings, partitions: int) -> None:
        self._settings = settings
        self._partitions = partitions
        self._store: Store | None = None
        self._clocks_ms = [0] * partitions
        self._clocks_at = self._failed_at = -_REST_S
        self.trouble: str | None = None
        try:
            self._store = Store(settings, _PATIENCE_S)
        except RedisAwayError as error:
            self._fail(str(error))

    def _fail(self, cause: str) -> None:
        if self.trouble is None:
            log.warning("%s; lists are not personal until it is back", cause)
        self.trouble, self._failed_at = cause, time.monotonic()

    def _ask(self, question: Callable[[Store], T]) -> T:
        if time.monotonic() - self._failed_at >= _REST_S:
            try:
                self._store = self._store or Store(self._settings, _PATIENCE_S)
                answer, self.trouble = question(self._store), None
                return answer
            except (NextclickError, *PASSING_FAULTS) as error:
                self._fail(describe_fault(error))
        raise UnavailableError(self.trouble)

    def visitors(self, user_ids: Sequence[str]) -> tuple[list[bytes], list[int]]:
        """Return each visitor's state, and the stream clock of their partition."""

        def read(store: Store) -> tuple[list[bytes], list[int]]:
            if time.monotonic() - self._clocks_at > _CLOCKS_EVERY_S:
                self._clocks_ms, self._clocks_at = store.clocks_ms(self._partitions), time.monotonic()
            states, partitions = store.states(user_ids, self._partitions)
            return states, [self._clocks_ms[partition] for partition in partitions]

        return self._ask(read)

    def delete(self, user_id: str) -> None:
        self._ask(lambda store: store.delete(user_id))

    def totals(self) -> Totals:
        return self._ask(Store.totals)
