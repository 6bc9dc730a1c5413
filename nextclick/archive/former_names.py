"""Finding the archives that this installation wrote under former names, so that erasures reach them too."""

from collections.abc import Collection
from contextlib import suppress

from nextclick.archive.files import Archive, DamagedFileError
from nextclick.erasure.former_names import candidate_names
from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.storage.ownership import Identity


def _writer_of(archive: Archive, prefix: str) -> Identity:
    """Return the installation that wrote an archive. With no owner file, infer it from the click topics."""
    if owner := archive.ownership.owner():
        return owner
    for file in sorted(archive.files(), key=lambda file: (file.day, file.end), reverse=True):
        with suppress(DamagedFileError, FileNotFoundError):
            if high_water_marks := archive.high_water_marks(file):
                return Identity(prefix, archive.name, tuple(source.topic for source in high_water_marks))
    return Identity(prefix, archive.name, ())


def former_archives(settings: TransportSettings, own: Archive, topics: Collection[str]) -> list[Archive]:
    """Return the archives of former names beside `own`. `topics` lists all Kafka's topics. Blocking."""
    identity, found = Identity.of(settings), []
    for name in candidate_names(settings, own.storage.folders(), topics):
        archive = Archive(own.storage.location, name)
        with suppress(NextclickError):  # another installation's may be closed to us, or of a newer release
            if identity.has_visitors_of(_writer_of(archive, settings.prefix)):
                found.append(archive)
    return found
