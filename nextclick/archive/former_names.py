"""Finding the archives that this installation wrote under former names, so that erasures reach them too."""

from collections.abc import Collection
from contextlib import suppress

from nextclick.archive.files import Archive, DamagedFileError
from nextclick.erasure.former_names import candidate_names
from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.storage.ownership import Identity


def _writer_of(archive: Archive, prefix: str) -> Identity:
    if owner := archive.ownership.owner():
        return owner
    for part in sorted(archive.parts(), key=lambda part: (part.day, part.end), reverse=True):
        with suppress(DamagedFileError, FileNotFoundError):
            if marks := archive.marks(part):
                return Identity(prefix, archive.name, tuple(source.topic for source in marks))
    return Identity(prefix, archive.name, ())


def former_archives(settings: TransportSettings, own: Archive, topics: Collection[str]) -> list[Archive]:
    """Return the other names' folders beside this one's. `topics` are all that Kafka shows. Blocks."""
    identity, found = Identity.of(settings), []
    for name in candidate_names(settings, own.storage.folders(), topics):
        archive = Archive(own.storage.location, name)
        with suppress(NextclickError):  # another installation's may be closed to us, or of a newer release
            if identity.has_visitors_of(_writer_of(archive, settings.prefix)):
                found.append(archive)
    return found
