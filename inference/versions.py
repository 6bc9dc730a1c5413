"""The model store: a folder of immutable versions, and a pointer to the current one."""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from inference.model import VERSION_PATTERN, Model, Provenance, model_of, tensors_of
from streams.errors import NextclickError

FORMAT = 1
POINTER = "CURRENT"
MANIFEST = "manifest.json"
TENSORS = "model.safetensors"


class _Header(msgspec.Struct):
    """The part of a manifest that every format keeps."""

    format: int


class _Manifest(_Header):
    version: str
    sha256: str  # of TENSORS
    provenance: Provenance


class ModelStore:
    def __init__(self, location: str) -> None:
        if "://" in location:
            raise NextclickError("the model store must be a folder, not a URL; give its path")
        self._folder = Path(location).expanduser()

    def publish(self, model: Model) -> str:
        """Write `model` and make it current. Readers see all of it or none, also after a power cut."""
        tensors = {name: np.ascontiguousarray(array) for name, array in tensors_of(model).items()}
        for name, array in tensors.items():
            if not np.isfinite(array).all():
                raise NextclickError(
                    f"{self._folder}: {name} holds a value that is not finite, so the model was not "
                    "published; train again with another seed or other settings"
                )
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".draft-", dir=self._folder) as name:
                draft = Path(name) / model.version
                self._install(draft, _write_version(draft, model, tensors))
                pointer = Path(name) / POINTER
                pointer.write_text(f"{model.version}\n", encoding="ascii")
                _move_durably(pointer, self._folder / POINTER)
        except (OSError, SafetensorError) as error:
            raise NextclickError(
                f"{self._folder}: cannot write the model ({error}); name a writable folder with --models"
            ) from error
        return model.version

    def current(self) -> str | None:
        """Name the current version, if one has been published."""
        try:
            return (self._folder / POINTER).read_text(encoding="ascii", errors="replace").strip() or None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise NextclickError(
                f"{self._folder}: cannot read the model store ({error.strerror}); "
                "name a readable folder with --models"
            ) from error

    def versions(self) -> list[tuple[str, Provenance]]:
        """Return the versions whose manifests can be read, newest first."""
        found = []
        for folder in sorted(self._folder.glob("*T*-*"), reverse=True):
            with suppress(OSError, NextclickError, msgspec.DecodeError):
                found.append((folder.name, _read_manifest(folder).provenance))
        return found

    def load(self, version: str) -> Model:
        """Read a version into memory, after checking it."""
        folder = self._folder / version
        if not re.fullmatch(VERSION_PATTERN, version) or not os.path.isdir(folder):  # noqa: PTH112
            raise NextclickError(f"{self._folder}: no model version {version[:40]!r}; run nextclick train")
        try:
            manifest = _read_manifest(folder)
            if _checksum(folder / TENSORS) != manifest.sha256:
                raise ValueError(f"{TENSORS} does not match its checksum")
            return model_of(version, load_file(folder / TENSORS), manifest.provenance)
        except (OSError, ValueError, KeyError, SafetensorError, msgspec.DecodeError) as error:
            raise NextclickError(
                f"{folder}: damaged or unreadable model version ({error}); restore it or train again"
            ) from error

    def _install(self, draft: Path, sha256: str) -> None:
        folder = self._folder / draft.name
        if not folder.exists():
            _move_durably(draft, folder)
        elif _checksum(folder / TENSORS) != sha256:
            raise NextclickError(f"{folder}: this version exists with other contents; train again")


def _write_version(folder: Path, model: Model, tensors: dict[str, np.ndarray]) -> str:
    """Write a version's files, and return its checksum."""
    folder.mkdir()
    save_file(tensors, folder / TENSORS)
    manifest = _Manifest(FORMAT, model.version, _checksum(folder / TENSORS), model.provenance)
    (folder / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    # safetensors makes its file private, and workers may run as another user.
    shutil.copymode(folder / MANIFEST, folder / TENSORS)
    _flush(folder / TENSORS)
    _flush(folder / MANIFEST)
    return manifest.sha256


def _read_manifest(folder: Path) -> _Manifest:
    text = (folder / MANIFEST).read_bytes()
    if (found := msgspec.json.decode(text, type=_Header).format) != FORMAT:
        raise NextclickError(
            f"{folder}: model format {found}, but this nextclick reads format {FORMAT}; "
            "upgrade nextclick or train again"
        )
    return msgspec.json.decode(text, type=_Manifest)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move_durably(source: Path, target: Path) -> None:
    _flush(source)
    source.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
