"""`nextclick archive`: write the events topic to Parquet files until stopped."""

from nextclick.archive.archiver import Archiver
from nextclick.runtime.service import run_service
from nextclick.settings import Settings


def run_archive(settings: Settings) -> None:
    run_service(settings, Archiver(settings))
