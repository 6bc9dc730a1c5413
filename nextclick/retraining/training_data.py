"""The events to train on: from logs or from the archive, without those of erased visitors."""

import logging
from collections.abc import Sequence

import pyarrow as pa
import uvloop

from inference.model.store import ModelStore
from nextclick.archive.files import Archive
from nextclick.archive.span import TrainingSpan
from nextclick.click_logs import read_events
from nextclick.erasure.follower import models_copy
from nextclick.erasure.recording import read_ledger
from nextclick.settings import Settings
from offline_training.data.compact import compact
from streams.erasure.ledger import Erasures
from streams.errors import NextclickError
from streams.storage.files import Storage, StorageError
from streams.storage.ownership import Identity, Ownership
from streams.transport.kafka.cluster import Cluster

log = logging.getLogger("nextclick")


def read_erasures(settings: Settings, from_archive: bool) -> Erasures:
    """Read the erasures from their file copies, and from Kafka too if its address is known."""

    async def from_kafka() -> None:
        async with Cluster.connect(settings) as cluster:
            await read_ledger(settings, cluster, erasures)

    erasures, named = Erasures(), "kafka" in settings.model_fields_set
    erasures.merge(models_copy(settings, None).read())
    owners = [Ownership(Storage(settings.models, "models")).owner()]
    if from_archive or not named:
        try:
            archive = Archive(settings.archive, settings.name)
            erasures.merge(archive.erasure_copy(None).read())
            owners.append(archive.ownership.owner())
        except StorageError:
            if from_archive:
                raise
    cause = "no Kafka address is set"
    if named or any(owner and owner.kafka == settings.kafka for owner in owners):  # workers use this Kafka
        try:
            uvloop.run(from_kafka())
        except NextclickError as error:
            if named:
                raise NextclickError(
                    f"cannot read the erasures: {error}, or unset it to train with no server"
                ) from error
            cause = str(error)
        else:
            return erasures
    places = f"{settings.models} and {settings.archive}"
    log.warning("%s, so only the %d erasures copied to %s are known", cause, len(erasures), places)
    return erasures


def check_stores(settings: Settings, from_archive: bool) -> None:
    """Refuse a model store or archive of another installation.

    Training on logs may run for no installation, and then checks nothing. The archive is always checked.
    """
    if user := Identity.of(settings) if from_archive else Identity.offline(settings):
        ModelStore(settings.models).ownership.check(user)
        if from_archive:
            Archive(settings.archive, settings.name).ownership.check(user)


def training_events(settings: Settings, logs: Sequence[str]) -> tuple[pa.Table, int]:
    """Return the events of the logs, or else of the archive, and the number left out as erased."""
    check_stores(settings, from_archive=not logs)
    erasures = read_erasures(settings, from_archive=not logs)
    if not logs:
        span = TrainingSpan(settings, erasures)
        return compact(span.read()), span.erased
    kept = erasures.filter(events := read_events(logs, settings))
    if not len(kept):
        raise NextclickError("every event is of an erased visitor, so there is nothing to train on")
    return compact(kept), len(events) - len(kept)
