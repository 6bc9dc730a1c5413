"""Deciding when to retrain from the archive, and running each training in a child process."""

import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge

from inference.catalog.products import catalog_of
from inference.model.store import ModelStore, trained_at
from nextclick.archive.span import TrainingSpan
from nextclick.log_format import start_logging
from nextclick.retraining.release import release
from nextclick.retraining.training_data import training_events
from nextclick.runtime.catalog_feed import catalog_reader
from nextclick.settings import Settings
from offline_training.readers.catalog_files import read_catalog
from streams.errors import NextclickError
from streams.transport.consumer.progress import Progress

log = logging.getLogger("nextclick")

LEAST_EVENTS = 1000
GROWTH = 4  # retrain before the interval is over, once the archive has this many times the events
_POLL_EVERY_S, _FIRST_POLL_EVERY_S = 30.0, 2.0
_RETRY_S = 300.0
_RELEASED, _FAILED, _REFUSED, _SKIPPED = 0, 1, 3, 4
_OUTCOMES = {_RELEASED: "released", _FAILED: "failed", _REFUSED: "refused", _SKIPPED: "skipped"}


def _train_once(settings: Settings, force: bool, skip_kafka: bool, catalog: Path | None) -> None:
    """Train in a child process, so that its memory is freed and an OOM kill spares the scheduler."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    start_logging(settings)
    try:
        variants = catalog_of(read_catalog(catalog, catalog_reader(settings)) if catalog else []).variants
        events = variants.to_products(training_events(settings, (), skip_kafka)[0])
        outcome = release(events, settings, force=force, warm=True, attended=False)
        log.log(logging.INFO if outcome.live or not outcome.version else logging.WARNING, "%s", outcome)
        ModelStore(settings.models).prune(settings.keep_models)
    except NextclickError as error:
        log.error("%s", error)
        sys.exit(_FAILED)
    sys.exit(_RELEASED if outcome.live else _REFUSED if outcome.version else _SKIPPED)


class Scheduler:
    """Retrains at an interval after the newest stored version, so restarts and replicas share a schedule."""

    def __init__(
        self,
        settings: Settings,
        every: timedelta,
        force: bool,
        skip_kafka: bool = False,
        catalog: Path | None = None,
    ) -> None:
        self.progress, self.registry = Progress(), CollectorRegistry()
        self._settings, self._every_s, self._force = settings, every.total_seconds(), force
        self._skip_kafka, self._catalog = skip_kafka, catalog
        self._store, self._span = ModelStore(settings.models), TrainingSpan(settings)
        self._runs = Counter("nextclick_training_runs", "Runs ended", ["outcome"], registry=self.registry)
        for outcome in _OUTCOMES.values():
            self._runs.labels(outcome)
        self._seconds = Gauge("nextclick_training_seconds", "Length of the last run", registry=self.registry)
        self._tried_at, self._tried_events = 0.0, 0
        self._tried_ends: object = None
        self._pause_s = _FIRST_POLL_EVERY_S
        self._last_run_failed = False

    def _due(self) -> tuple[int, object] | None:
        """Return the archive's event count and end offsets if it is time to train, or else None."""
        events, ends = self._span.measure()
        last_at, last_events = self._tried_at, self._tried_events
        for version, provenance in self._store.versions()[:1]:
            last_at = max(last_at, trained_at(version).timestamp())
            last_events = max(last_events, provenance.events)
            young_s = max((time.time() - last_at) / 4, _FIRST_POLL_EVERY_S)  # a young archive grows fastest
            self._pause_s = min(self._every_s / 4, young_s, _POLL_EVERY_S)
        is_time = time.time() >= last_at + self._every_s or events >= GROWTH * last_events
        return (events, ends) if is_time and events >= LEAST_EVENTS and ends != self._tried_ends else None

    async def _wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.progress.record_progress(0, 0, False)
            if self._last_run_failed:  # not ready, but healthy: a restart would not help
                self.progress.record_blocked("the last training run failed; the log has the cause")
            await asyncio.sleep(min(left, 1))

    async def _train(self) -> int:
        started, arguments = time.monotonic(), (self._settings, self._force, self._skip_kafka, self._catalog)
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
                self.progress.record_blocked(str(error))
                await asyncio.sleep(min(self._every_s, _POLL_EVERY_S))
                continue
            if due and await self._train() == _FAILED:
                await self._wait(min(self._every_s, _RETRY_S))
            elif due:
                self._tried_at, (self._tried_events, self._tried_ends) = time.time(), due
            await self._wait(self._pause_s)
