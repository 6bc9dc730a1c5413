"""Training a candidate model, checking it with the quality gate, and making it current if it passes."""

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from inference.model.store import ModelStore
from nextclick.settings import Settings
from offline_training.evaluation.gate import GateResult, judge, rows_to_train_on
from offline_training.train import train
from streams.errors import NextclickError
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
    """Train and store a version, and make it current if it passes the quality gate or `force` is set.

    `warm` starts from the current model. An unattended run shows no progress, and skips training if there
    are too few new events for the gate to compare models on.
    """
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

    verdict = GateResult(
        True, "the gate was skipped" if force else "there was no model to compare it with", {}
    )
    if not force:
        if store.current() != (current and current.version):  # changed by another trainer or a rollback
            current = store.last_good()
        verdict = judge(candidate, current, events, settings, settings) if current else verdict
    provenance = replace(candidate.provenance, scores=candidate.provenance.scores | verdict.scores)
    store.add(replace(candidate, provenance=provenance), verdict.reason)
    if verdict.passed:
        store.make_current(candidate.version)
    return Release(candidate.version, verdict.passed, verdict.reason)
