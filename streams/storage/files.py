"""Files in a folder or an S3-compatible bucket, each written atomically."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from streams.errors import NextclickError

DRAFT = ".draft-"


class StorageError(NextclickError):
    """The folder or bucket does not answer, or refuses a request. A retry may succeed."""


class File(NamedTuple):
    name: str  # relative to the storage's root
    size: int
    written_s: float


class Storage:
    """A folder or bucket, with blocking calls.

    A missing file raises FileNotFoundError, and any other failure StorageError.
    """

    def __init__(self, location: str, setting: str) -> None:
        self.location = location
        self.flag = f"--{setting}"
        url = urlsplit(location) if "://" in location else None
        if url is None or url.scheme == "file":
            self._files = fs.LocalFileSystem()
            self._root = str(Path(unquote(url.path) if url else location).expanduser().absolute())
        elif url.scheme == "s3" and url.netloc and not any(sign in location for sign in "@?#"):
            self._files, self._root = _bucket_files(), (url.netloc + url.path).rstrip("/")
        else:  # the location is left out of the message, since it may hold a password
            raise NextclickError(
                f"setting {setting}: write a folder or s3://BUCKET/PREFIX; "
                "keys and the server go in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
            )

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _translating_errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and verb != "write":
                raise FileNotFoundError(f"{name} is missing") from error
            cause = os.strerror(error.errno) if error.errno else " ".join(str(error).split())
            raise StorageError(
                f"{self.location}: cannot {verb} {name or 'it'} ({cause}); check {self.flag}"
            ) from error

    def list(self, folder: str = "") -> list[File]:
        """Return the files anywhere under a folder."""
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True)
        with self._translating_errors("read", folder):
            found = [info for info in self._files.get_file_info(selector) if info.is_file]
        return [File(info.path[len(self._root) + 1 :], info.size, info.mtime_ns / 1e9) for info in found]

    def folders(self) -> set[str]:
        """Return the names of the top-level folders."""
        with self._translating_errors("read", ""):
            found = self._files.get_file_info(fs.FileSelector(self._root, allow_not_found=True))
        return {info.base_name for info in found if info.type == fs.FileType.Directory}

    @contextmanager
    def open(self, name: str) -> Iterator[pa.NativeFile]:
        with self._translating_errors("read", name), self._files.open_input_file(self._path(name)) as file:
            yield file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return bytes(file.read())

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        """Write a file atomically: readers see all of it or none, even after a power cut."""
        with self._translating_errors("write", name):
            if isinstance(self._files, fs.LocalFileSystem):
                _write_durably(Path(self._path(name)), data)
            else:
                with self._files.open_output_stream(self._path(name), compression=None) as file:
                    file.write(data)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._translating_errors("delete", name):
            self._files.delete_file(self._path(name))

    def delete_folder(self, name: str) -> None:
        with suppress(FileNotFoundError), self._translating_errors("delete", name):
            self._files.delete_dir(self._path(name))


def _bucket_files() -> fs.FileSystem:
    return fs.S3FileSystem(
        endpoint_override=os.environ.get("AWS_ENDPOINT_URL") or None, connect_timeout=3, request_timeout=20
    )


def _write_durably(path: Path, data: bytes | pa.Buffer) -> None:
    new_folders = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFT + secrets.token_hex(8))
    try:
        draft.write_bytes(data)
        _flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    for entry in (path, *new_folders):
        _flush(entry.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
