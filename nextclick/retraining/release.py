"""`nextclick train`: train a candidate, put it through the quality gate, and release it."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import pyarrow as pa

from inference.model.store import ModelStore
from nextclick.archive.files import Archive
from nextclick.archive.span import TrainingSpan
from nextclick.click_logs import read_events
from nextclick.erasure.recording import read_erasures
from nextclick.settings import Settings
from offline_training.data.compact import compact
from offline_training.evaluation.gate import Verdict, judge, rows_to_train_on
from offline_training.train import train
from streams.errors import NextclickError
from streams.storage.files import StorageError
from streams.storage.ownership import Identity


class Release(NamedTuple):
    version: str | None  # None if there was nothing new to train on
    live: bool
    reason: str

    def __str__(self) -> str:
        if self.version is None or self.live:
            return f"{self.version} is current; {self.reason}" if self.live else self.reason
        return (
            f"{self.version} is stored but not current, since {self.reason}; "
            f"to use it anyway, run: nextclick models promote {self.version}"
        )


def release(
    events: pa.Table, settings: Settings, *, force: bool = False, warm: bool = False, attended: bool = True
) -> Release:
    """Unless `attended`, it shows no progress, and trains no candidate that the gate could not judge."""
    store = ModelStore(settings.models)
    if user := Identity.offline(settings):
        store.ownership.claim(user)
    current = store.last_good() if warm or not force else None
    rows = rows_to_train_on(events, current, settings) if current and not force else len(events)
    if current and rows == len(events) and not (force or attended):
        return Release(None, False, f"too few events have come since {current.version} to judge a new model")
    if current and not force and events["timestamp"][-1].as_py() < current.provenance.last_ms:
        raise NextclickError(
            f"the log ends before the data of {current.version} does, so a model of it cannot be compared "
            "with that one; train with --force to replace it anyway"
        )
    candidate = train(events.slice(0, rows), settings, settings, attended, current if warm else None)

    verdict = Verdict(True, "the gate was skipped" if force else "there was no model to compare it with", {})
    if not force:
        if store.current() != (current and current.version):  # by another trainer, or a rollback
            current = store.last_good()
        verdict = judge(candidate, current, events, settings, settings) if current else verdict
    provenance = replace(candidate.provenance, scores=candidate.provenance.scores | verdict.scores)
    store.add(replace(candidate, provenance=provenance), verdict.reason)
    if verdict.passed:
        store.make_current(candidate.version)
    return Release(candidate.version, verdict.passed, verdict.reason)


def check_stores(settings: Settings, from_archive: bool) -> None:
    """Refuse another installation's model store or archive. An archive is always some installation's."""
    if user := Identity.of(settings) if from_archive else Identity.offline(settings):
        ModelStore(settings.models).ownership.check(user)
        if from_archive:
            Archive(settings.archive, settings.name).ownership.check(user)


def training_events(settings: Settings, logs: Sequence[str]) -> tuple[pa.Table, int]:
    """Return the logs' events, or the archive's, less those of erased visitors; and how many those were."""
    check_stores(settings, from_archive=not logs)
    erasures = read_erasures(settings, from_archive=not logs)
    if not logs:
        span = TrainingSpan(settings, erasures)
        return compact(span.read()), span.erased
    kept = erasures.filter(events := read_events(logs, settings))
    if not len(kept):
        raise NextclickError("every event is of an erased visitor, so there is nothing to train on")
    return compact(kept), len(events) - len(kept)


def run_train(settings: Settings, logs: Sequence[str], force: bool, every: timedelta | None) -> None:
    if every:
        from nextclick.retraining.scheduler import run_trainer

        if logs:
            raise NextclickError("--every trains on the archive; name no LOG with it")
        with suppress(StorageError):  # the trainer waits that out
            check_stores(settings, from_archive=True)
        run_trainer(settings, every, force)
        return
    events, erased = training_events(settings, logs)
    if erased:
        print(f"left out {erased:,} events of erased visitors", file=sys.stderr)
    warm = not logs  # named logs may be of anything, and must give the same model each time
    if not (outcome := release(events, settings, force=force, warm=warm)).live:
        raise NextclickError(f"{outcome} (or train with --force)")
    print(outcome, file=sys.stderr)
    print(outcome.version)
