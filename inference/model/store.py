"""The model store: immutable versions, a pointer to the current one, and a history for rollbacks.

A version exists once its manifest does, which is written last. Nothing is changed in place, so any number of
trainers and readers may share a store.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec
import numpy as np
from safetensors import SafetensorError

from inference.model import tensor_files
from inference.model.parameters import VERSION_PATTERN, Model, Provenance, model_of, tensors_of
from streams.errors import NextclickError
from streams.storage.files import Storage
from streams.storage.ownership import Identity, Ownership

FORMAT = 2  # `inference.model.arrays` fills in what format 1 lacks
POINTER = "CURRENT"
HISTORY = "PREVIOUS"  # the versions that were current before, one a line, oldest first
MANIFEST = "manifest.json"
TENSORS = "model.safetensors"

_MOST_HISTORY = 100
_ABANDONED_S = 86_400


class BadVersionError(NextclickError):
    """A version is missing, damaged, or of a newer format."""


class _Header(msgspec.Struct):
    """The part of a manifest that every format keeps."""

    format: int


class Manifest(_Header):
    version: str
    sha256: str  # of TENSORS
    provenance: Provenance
    verdict: str = ""  # what the quality gate said


def trained_at(version: str) -> datetime:
    return datetime.strptime(version.partition("-")[0], "%Y%m%dT%H%M%S").replace(tzinfo=UTC)


class ModelStore:
    """Given a `user`, it loads nothing from a store that belongs to another installation."""

    def __init__(self, location: str, user: Identity | None = None) -> None:
        self._storage = Storage(location, "models")
        self._user = user
        self.ownership = Ownership(self._storage)

    def add(self, model: Model, verdict: str = "") -> None:
        """Write `model`, without making it current."""
        version = model.version
        tensors = {name: np.ascontiguousarray(array) for name, array in tensors_of(model).items()}
        for name, array in tensors.items():
            if not np.isfinite(array).all():
                raise NextclickError(
                    f"{self._storage.location}: {name} holds a value that is not finite, so the model was "
                    "not published; train again with another seed or other settings"
                )
        if self._storage.list(version):
            raise NextclickError(f"{self._storage.location}: {version} exists already; train again")
        try:
            with tensor_files.packed(tensors) as (data, sha256):
                self._storage.write(f"{version}/{TENSORS}", data)
        except SafetensorError as error:
            raise NextclickError(
                f"cannot write the model to a temporary file ({error}); set TMPDIR"
            ) from error
        manifest = Manifest(FORMAT, version, sha256, model.provenance, verdict)
        self._storage.write(
            f"{version}/{MANIFEST}", msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        )

    def make_current(self, version: str) -> None:
        if (current := self.current()) not in (None, version):
            self._write_lines(HISTORY, [*self._lines(HISTORY), str(current)][-_MOST_HISTORY:])
        self._write_lines(POINTER, [version])

    def roll_back(self) -> str:
        """Make the last good version before this one current again, and return its name."""
        current, history = self.current(), self._lines(HISTORY)
        while history:
            if (version := history.pop()) != current:
                with suppress(BadVersionError):
                    self.load(version)
                    self._write_lines(POINTER, [version])
                    self._write_lines(HISTORY, history)
                    return version
        raise NextclickError(
            f"{self._storage.location}: no usable version was current before; choose one with models promote"
        )

    def current(self) -> str | None:
        return next(iter(self._lines(POINTER)), None)

    def last_good(self) -> Model | None:
        """Load the current version or, if that is bad, the last good one that was current."""
        for version in dict.fromkeys([*self._lines(POINTER), *reversed(self._lines(HISTORY))]):
            with suppress(BadVersionError):
                return self.load(version)
        return None

    def names(self) -> list[str]:
        """Return the versions' names, newest first."""
        found = [
            (match[1][:15], file.written_s, match[1])
            for file in self._storage.list()
            if (match := re.fullmatch(f"({VERSION_PATTERN})/{MANIFEST}", file.name))
        ]
        return [version for *_, version in sorted(found, reverse=True)]

    def versions(self) -> list[tuple[str, Provenance]]:
        """Return the versions whose manifests can be read, newest first."""
        found = []
        for version in self.names():
            with suppress(BadVersionError):
                found.append((version, self.manifest(version).provenance))
        return found

    def manifest(self, version: str) -> Manifest:
        with self._reading(version):
            text = self._storage.read(f"{version}/{MANIFEST}")
            if (found := msgspec.json.decode(text, type=_Header).format) not in range(1, FORMAT + 1):
                raise BadVersionError(
                    f"{self._storage.location}: {version} has model format {found}, but this nextclick "
                    f"reads formats up to {FORMAT}; upgrade nextclick or train again"
                )
            return msgspec.json.decode(text, type=Manifest)

    def load(self, version: str) -> Model:
        """Read a version into memory, after checking it."""
        if self._user:
            self.ownership.check(self._user)
        manifest = self.manifest(version)
        with self._reading(version), self._storage.open(f"{version}/{TENSORS}") as file:
            return model_of(version, tensor_files.unpack(file, manifest.sha256), manifest.provenance)

    def prune(self, keep: int) -> list[str]:
        """Delete all but the `keep` newest versions, the current one and the one before it."""
        names, files = self.names(), self._storage.list()
        kept = {*names[:keep], *self._lines(POINTER), *self._lines(HISTORY)[-1:]}
        folders = {
            file.name.partition("/")[0] for file in files if file.written_s < time.time() - _ABANDONED_S
        }
        unfinished = sorted(name for name in folders - {*names} if re.fullmatch(VERSION_PATTERN, name))
        doomed = [version for version in (*names, *unfinished) if version not in kept]
        for version in doomed:
            self._storage.delete(f"{version}/{MANIFEST}")
            self._storage.delete_folder(version)
        return doomed

    @contextmanager
    def _reading(self, version: str) -> Iterator[None]:
        place = self._storage.location
        absent = BadVersionError(f"{place}: no model version {version[:40]!r}; see nextclick models list")
        if not re.fullmatch(VERSION_PATTERN, version):
            raise absent
        try:
            yield
        except (FileNotFoundError, ValueError, KeyError, msgspec.DecodeError) as error:
            if not self._storage.list(version):
                raise absent from None
            raise BadVersionError(
                f"{place}: {version} is damaged ({error}); restore it, roll back or train again"
            ) from error

    def _lines(self, name: str) -> list[str]:
        try:
            return self._storage.read(name).decode("ascii", "replace").split()
        except FileNotFoundError:
            return []

    def _write_lines(self, name: str, lines: list[str]) -> None:
        self._storage.write(name, "".join(f"{line}\n" for line in lines).encode("ascii", "replace"))
