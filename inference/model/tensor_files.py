"""Arrays in a safetensors file, with the file's SHA-256."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
from safetensors.numpy import save_file

from streams.jit.aligned import aligned_zeros

_DTYPES = {"F32": np.float32, "I32": np.int32, "I64": np.int64, "U8": np.uint8, "BOOL": np.bool_}
_MOST_HEADER_BYTES = 1 << 20


class _Entry(msgspec.Struct):
    dtype: str
    shape: list[int]
    data_offsets: tuple[int, int]


@contextmanager
def packed(tensors: dict[str, np.ndarray]) -> Iterator[tuple[pa.Buffer, str]]:
    """Yield the file's bytes and checksum. They are mapped from disk, since a model may take gigabytes."""
    with TemporaryDirectory(prefix="nextclick-model-") as folder:
        save_file(tensors, path := f"{folder}/tensors")
        with pa.memory_map(path) as file:
            yield (data := file.read_buffer()), hashlib.sha256(data).hexdigest()


def unpack(file: pa.NativeFile, sha256: str) -> dict[str, np.ndarray]:
    """Read and check the arrays. safetensors' own reader holds the GIL, and would stall lists meanwhile."""
    size = int.from_bytes(start := file.read(8), "little")
    digest = hashlib.sha256(start + (header := file.read(min(size, _MOST_HEADER_BYTES))))
    entries = msgspec.json.decode(header, type=dict[str, _Entry])
    lengths = (prod(entry.shape) * np.dtype(_DTYPES[entry.dtype]).itemsize for entry in entries.values())
    if (expected := 8 + size + sum(lengths)) != file.size():
        raise ValueError(f"its arrays' file has {file.size()} bytes, not {expected}")
    tensors: dict[str, np.ndarray] = {}
    for name, entry in sorted(entries.items(), key=lambda pair: pair[1].data_offsets):
        tensors[name] = aligned_zeros(tuple(entry.shape), _DTYPES[entry.dtype])
        if len(data := tensors[name].reshape(-1).view(np.uint8)):
            file.readinto(data)
            digest.update(data.data)
    if digest.hexdigest() != sha256:
        raise ValueError("its arrays do not match their checksum")
    return tensors
