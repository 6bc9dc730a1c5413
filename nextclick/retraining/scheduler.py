"""`nextclick train --every`: retraining from the archive, unattended."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta

from prometheus_client import CollectorRegistry, Counter, Gauge

from inference.model.store import ModelStore, trained_at
from nextclick.archive.span import TrainingSpan
from nextclick.log_format import start_logging
from nextclick.retraining.release import release
from nextclick.retraining.training_data import training_events
from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.transport.consumer.progress import Progress

log = logging.getLogger("nextclick")

LEAST_EVENTS = 1000
GROWTH = 4  # a model of a small start does not stand for a whole interval, once there is so much more
_LOOK_EVERY_S, _FIRST_LOOK_EVERY_S = 30.0, 2.0
_RETRY_S = 300.0
_RELEASED, _FAILED, _REFUSED, _SKIPPED = 0, 1, 3, 4
_OUTCOMES = {_RELEASED: "released", _FAILED: "failed", _REFUSED: "refused", _SKIPPED: "skipped"}


def _train_once(settings: Settings, force: bool) -> None:
    """Run in a process of its own, so that its memory goes back, and running out of it ends no more."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    start_logging(settings)
    try:
        outcome = release(training_events(settings, ())[0], settings, force=force, warm=True, attended=False)
        log.log(logging.INFO if outcome.live or not outcome.version else logging.WARNING, "%s", outcome)
        ModelStore(settings.models).prune(settings.keep_models)
    except NextclickError as error:
        log.error("%s", error)
        sys.exit(_FAILED)
    sys.exit(_RELEASED if outcome.live else _REFUSED if outcome.version else _SKIPPED)


class Scheduler:
    """Its schedule goes by the store's newest version, so it survives a restart and trainers share it."""

    def __init__(self, settings: Settings, every: timedelta, force: bool) -> None:
        self.progress, self.registry = Progress(), CollectorRegistry()
        self._settings, self._every_s, self._force = settings, every.total_seconds(), force
        self._store, self._span = ModelStore(settings.models), TrainingSpan(settings)
        self._runs = Counter("nextclick_training_runs", "Runs ended", ["outcome"], registry=self.registry)
        for outcome in _OUTCOMES.values():
            self._runs.labels(outcome)
        self._seconds = Gauge("nextclick_training_seconds", "Length of the last run", registry=self.registry)
        self._tried_at, self._tried_events = 0.0, 0
        self._tried_on: object = None
        self._pause_s = _FIRST_LOOK_EVERY_S
        self._last_run_failed = False

    def _due(self) -> tuple[int, object] | None:
        """Return the archive's measure, if it is time to train on it."""
        events, ends = self._span.measure()
        last_at, last_events = self._tried_at, self._tried_events
        for version, provenance in self._store.versions()[:1]:
            last_at = max(last_at, trained_at(version).timestamp())
            last_events = max(last_events, provenance.events)
            young_s = max((time.time() - last_at) / 4, _FIRST_LOOK_EVERY_S)  # a young archive grows fastest
            self._pause_s = min(self._every_s / 4, young_s, _LOOK_EVERY_S)
        ripe = time.time() >= last_at + self._every_s or events >= GROWTH * last_events
        return (events, ends) if ripe and events >= LEAST_EVENTS and ends != self._tried_on else None

    async def _wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.progress.advanced(0, 0, False)
            if self._last_run_failed:  # alive, since a restart would mend nothing, but not ready
                self.progress.held_up("the last training run failed; the log has the cause")
            await asyncio.sleep(min(left, 1))

    async def _train(self) -> int:
        started, arguments = time.monotonic(), (self._settings, self._force)
        child = multiprocessing.get_context("spawn").Process(target=_train_once, args=arguments)
        child.start()
        try:
            while child.exitcode is None:
                await self._wait(0.2)
        finally:
            child.kill()
        if child.exitcode < 0:
            log.error(
                "training was ended by signal %d; if for memory, lower training_events", -child.exitcode
            )
        status = child.exitcode if child.exitcode in _OUTCOMES else _FAILED
        self._last_run_failed = status == _FAILED
        self._runs.labels(_OUTCOMES[status]).inc()
        self._seconds.set(time.monotonic() - started)
        return status

    async def run(self) -> None:
        log.info("training from %s, once it has %d events", self._settings.archive, LEAST_EVENTS)
        while True:
            try:
                due = await asyncio.to_thread(self._due)
            except FileNotFoundError:  # the archiver has merged a file away
                due = None
            except NextclickError as error:
                log.error("%s; trying again", error)
                self._runs.labels(_OUTCOMES[_FAILED]).inc()
                self.progress.held_up(str(error))
                await asyncio.sleep(min(self._every_s, _LOOK_EVERY_S))
                continue
            if due and await self._train() == _FAILED:
                await self._wait(min(self._every_s, _RETRY_S))
            elif due:
                self._tried_at, (self._tried_events, self._tried_on) = time.time(), due
            await self._wait(self._pause_s)
