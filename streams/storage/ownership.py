"""Records which installation owns a model store or an archive, so that no other writes to it."""

from contextlib import suppress
from typing import Self

import msgspec

from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.storage.files import Storage, StorageError

OWNER_FORMAT = 1
OWNER_FILE = ".installation"


class Identity(msgspec.Struct, frozen=True):
    """The settings that tell one installation from another."""

    prefix: str
    name: str
    clicks: tuple[str, ...]
    kafka: tuple[str, ...] = ()  # where its workers connect, if known

    @classmethod
    def of(cls, settings: TransportSettings) -> Self:
        return cls(settings.prefix, settings.name, settings.clicks_topic, settings.kafka)

    @classmethod
    def offline(cls, settings: TransportSettings) -> Self | None:
        """Return the identity for a command that needs no Kafka, or None if no prefix or broker is set."""
        if settings.prefix or "kafka" in settings.model_fields_set:
            return cls(settings.prefix, settings.name, settings.clicks_topic)
        return None

    def has_visitors_of(self, other: "Identity") -> bool:
        """Return whether the two are one installation, perhaps under different names."""
        same_clicks = not set(self.clicks).isdisjoint(other.clicks)
        return self.name == other.name or (self.prefix == other.prefix and same_clicks)


class _Header(msgspec.Struct):
    format: int


class _Owner(_Header):
    installation: Identity


class Ownership:
    """Reads and writes a folder's owner file, with blocking calls.

    A folder belongs to the prefix of the first installation that can write to it.
    """

    def __init__(self, storage: Storage, folder: str = "") -> None:
        self._storage = storage
        self._file = f"{folder}/{OWNER_FILE}".lstrip("/")
        self._place = f"{storage.location}/{self._file}"

    def owner(self) -> Identity | None:
        try:
            text = self._storage.read(self._file)
            if (found := msgspec.json.decode(text, type=_Header).format) > OWNER_FORMAT:
                raise NextclickError(
                    f"{self._place} has format {found}, of a newer release; upgrade nextclick"
                )
            return msgspec.json.decode(text, type=_Owner).installation
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise NextclickError(f"{self._place} is damaged ({error}); delete it") from error

    def check(self, user: Identity) -> Identity | None:
        """Return the owner, if there is one. Raise an error if `user` has another prefix."""
        if not (owner := self.owner()):
            return None
        by_name_alone = owner.name == user.name and not (owner.prefix and user.prefix)
        if owner.prefix != user.prefix and not by_name_alone:
            raise NextclickError(
                f"{self._storage.location} belongs to the installation with the prefix {owner.prefix!r}, "
                f"not {user.prefix!r}; set that prefix, give this one its own {self._storage.flag}, "
                f"or delete {self._place} to hand it over"
            )
        return owner

    def claim(self, user: Identity) -> None:
        """Check the owner, and record `user` unless the folder is read-only."""
        owner = self.check(user)
        if owner is None or (user.kafka and owner != user and (user.prefix or not owner.prefix)):
            with suppress(StorageError):
                self._storage.write(self._file, msgspec.json.encode(_Owner(OWNER_FORMAT, user)) + b"\n")
            self.check(user)  # another may have claimed it at the same time
