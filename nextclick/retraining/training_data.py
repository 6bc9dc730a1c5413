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


def _with_workers_kafka(settings: Settings, owner: Identity) -> Settings:
    """Return the settings with the owner's Kafka address, and with its name and topics where none is set."""
    recorded: dict[str, object] = {"kafka": owner.kafka}
    if settings.name == owner.name or "name" not in settings.model_fields_set:
        recorded |= {"name": owner.name, "prefix": owner.prefix, "clicks_topic": owner.clicks}
    unset = recorded.keys() - settings.model_fields_set
    return settings.model_copy(update={key: recorded[key] for key in unset})


def read_erasures(settings: Settings, from_archive: bool, skip_kafka: bool = False) -> Erasures:
    """Read the erasures from the file copies, and from Kafka if its address is set or recorded."""

    async def from_kafka(settings: Settings) -> None:
        async with Cluster.connect(settings) as cluster:
            await read_ledger(settings, cluster, erasures)

    erasures, named = Erasures(), "kafka" in settings.model_fields_set
    erasures.merge(models_copy(settings, None).read())
    owners = [Ownership(Storage(settings.models, "models")).owner()]
    if from_archive or skip_kafka or not named:
        try:
            archive = Archive(settings.archive, settings.name)
            erasures.merge(archive.erasure_copy(None).read())
            owners.append(archive.ownership.owner())
        except StorageError:
            if from_archive:
                raise
    owner = None if named else next((owner for owner in owners if owner and owner.kafka), None)
    if skip_kafka or not (named or owner):
        cause = "--skip-kafka is given" if skip_kafka else "no Kafka address is set"
        places = f"{settings.models} and {settings.archive}"
        log.warning("%s, so only the %d erasures copied to %s are known", cause, len(erasures), places)
        return erasures
    try:
        uvloop.run(from_kafka(_with_workers_kafka(settings, owner) if owner else settings))
    except NextclickError as error:
        where = f" from the workers' Kafka at {','.join(owner.kafka)}" if owner else ""
        raise NextclickError(
            f"cannot read the erasures{where}: {error}; set NEXTCLICK_KAFKA and any login or TLS settings "
            "as the workers have them, or train with --skip-kafka, which may miss erasures"
        ) from error
    return erasures


def check_stores(settings: Settings, from_archive: bool) -> None:
    """Refuse a model store or archive of another installation.

    Training on logs may run for no installation, and then checks nothing. The archive is always checked.
    """
    if user := Identity.of(settings) if from_archive else Identity.offline(settings):
        ModelStore(settings.models).ownership.check(user)
        if from_archive:
            Archive(settings.archive, settings.name).ownership.check(user)


def training_events(settings: Settings, logs: Sequence[str], skip_kafka: bool) -> tuple[pa.Table, int]:
    """Return the events of the logs, or else of the archive, and the number left out as erased."""
    check_stores(settings, from_archive=not logs)
    erasures = read_erasures(settings, from_archive=not logs, skip_kafka=skip_kafka)
    if not logs:
        span = TrainingSpan(settings, erasures)
        return compact(span.read()), span.erased
    kept = erasures.filter(events := read_events(logs, settings))
    if not len(kept):
        raise NextclickError("every event is of an erased visitor, so there is nothing to train on")
    return compact(kept), len(events) - len(kept)
