"""`nextclick train`: train one model version, or with --every retrain on a schedule."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from nextclick.cli.commands.catalog import catalog_from
from nextclick.retraining.release import release
from nextclick.retraining.scheduler import Scheduler
from nextclick.retraining.training_data import check_stores, training_events
from nextclick.runtime.service import run_service
from nextclick.settings import Settings
from streams.errors import NextclickError
from streams.storage.files import StorageError


def run_train(
    settings: Settings,
    logs: Sequence[str],
    force: bool,
    every: timedelta | None,
    skip_kafka: bool,
    catalog: Path | None = None,
) -> None:
    if every:
        if logs:
            raise NextclickError("--every trains on the archive; name no LOG with it")
        catalog_from(catalog, settings)  # so that a bad file stops the start; each run reads it anew
        with suppress(StorageError):  # the scheduler retries an unreachable store
            check_stores(settings, from_archive=True)
        run_service(settings, Scheduler(settings, every, force, skip_kafka, catalog))
        return
    variants = catalog_from(catalog, settings).variants
    events, erased = training_events(settings, logs, skip_kafka)
    events = variants.to_products(events)
    if erased:
        print(f"left out {erased:,} events of erased visitors", file=sys.stderr)
    warm = not logs  # named logs may be of another shop, and must give the same model each time
    if not (outcome := release(events, settings, force=force, warm=warm)).live:
        raise NextclickError(f"{outcome} (or train with --force)")
    print(outcome, file=sys.stderr)
    print(outcome.version)
