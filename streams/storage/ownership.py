"""Which installation something belongs to, and the file that says so in a model store or an archive."""

from contextlib import suppress
from typing import Self

import msgspec

from streams.errors import NextclickError
from streams.settings import TransportSettings
from streams.storage.files import Storage, StorageError

OWNER_FORMAT = 1
OWNER_FILE = ".installation"


class Identity(msgspec.Struct, frozen=True):
    prefix: str
    name: str
    clicks: tuple[str, ...]
    kafka: tuple[str, ...] = ()  # where its workers connect, if known

    @classmethod
    def of(cls, settings: TransportSettings) -> Self:
        return cls(settings.prefix, settings.name, settings.clicks_topic, settings.kafka)

    @classmethod
    def offline(cls, settings: TransportSettings) -> Self | None:
        """Return who a command that needs no Kafka acts for: nobody, if it has no prefix and no address."""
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
    """A folder belongs to the prefix of the first installation that can write to it. Blocks."""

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
        """Return the owner, or refuse a user of another prefix."""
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
