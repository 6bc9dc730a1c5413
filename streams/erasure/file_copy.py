"""A copy of the ledger of erasures in a folder or bucket.

Format 2: a file holds `{"format": 2, "installation": …, "entries": {KEY: VALUE}}` and is named by its hash.
A writer adds a file before it deletes those that it replaces, so any number of writers may share a folder.
In format 1 each file was one ledger record, named by its key.
"""

import hashlib
import logging
from contextlib import suppress

import msgspec

from streams.erasure.ledger import ERASURES_FORMAT, Entries, additions, check_format, hex_key, parse_entries
from streams.storage.files import DRAFT, File, Storage, StorageError
from streams.storage.ownership import Identity

log = logging.getLogger("nextclick")

_MAX_FILES = 16
_TRIES = 10


class _Bundle(msgspec.Struct):
    format: int
    installation: Identity
    entries: dict[str, msgspec.Raw]


class ErasureCopy:
    """Reads and writes the copy, with blocking calls.

    With an `identity`, the files of unrelated installations are skipped, and never merged or deleted. So are
    files of format 1, which do not say whose they are. An installation finds its own of those in its topic.
    """

    def __init__(self, storage: Storage, folder: str, identity: Identity | None = None) -> None:
        self._storage = storage
        self._folder = folder
        self._identity = identity
        self._files: dict[File, Entries] = {}

    def _load(self, name: str) -> Entries:
        text = self._storage.read(name)
        try:
            if check_format(text) == 1:
                key = name.rpartition("/")[2].encode()
                return {} if self._identity else parse_entries([(key, text)])
            bundle = msgspec.json.decode(text, type=_Bundle)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            log.error("%s: skipping %s, which is damaged (%s)", self._storage.location, name, error)
            return {}
        if self._identity and not self._identity.has_visitors_of(bundle.installation):
            return {}
        return parse_entries((key.encode(), bytes(value)) for key, value in bundle.entries.items())

    def _list(self) -> list[File]:
        return [file for file in self._storage.list(self._folder) if DRAFT not in file.name]

    def read(self) -> Entries:
        """Return all entries. Each file is read once."""
        for _ in range(_TRIES):
            with suppress(FileNotFoundError):  # another process has merged it away
                for file in (files := self._list()):
                    if file not in self._files:
                        self._files[file] = self._load(file.name)
                # A listing made during a merge may miss both the old files and the new one.
                if set(self._list()) <= set(files):
                    self._files = {file: self._files[file] for file in files}
                    break
        else:
            raise StorageError(f"{self._storage.location}: {self._folder} keeps changing; try again")
        return self._union([*self._files])

    def _union(self, files: list[File]) -> Entries:
        entries: Entries = {}
        for file in files:
            entries |= additions(entries, self._files[file])
        return entries

    def append(self, entries: Entries) -> str:
        """Write the entries as one file, and return its name."""
        assert self._identity
        values = {hex_key(visitor).decode(): msgspec.Raw(entries[visitor]) for visitor in sorted(entries)}
        text = msgspec.json.encode(_Bundle(ERASURES_FORMAT, self._identity, values))
        self._storage.write(name := f"{self._folder}/{hashlib.sha256(text).hexdigest()[:16]}", text)
        return name

    def write(self, entries: Entries) -> None:
        """Add the entries that the copy lacks, and merge its small files if there are many."""
        new = additions(self.read(), entries)
        files = sorted((file for file, own in self._files.items() if own), key=lambda file: file.size)
        if len(files) < _MAX_FILES:
            files = []
        while len(files) > _MAX_FILES // 2 and files[-1].size > sum(file.size for file in files[:-1]):
            files.pop()  # or the whole ledger would be rewritten for every few erasures
        if merged := (small := self._union(files)) | additions(small, new):
            name = self.append(merged)
            for file in files:
                if file.name != name:
                    self._storage.delete(file.name)
