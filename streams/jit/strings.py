"""Columns of text as kernels see them, and the 64-bit keys that stand for text inside the engine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streams.jit.kernels import Bytes, Ints, Longs, kernel

NO_KEY = 0  # the key of the empty text, and of no other


class Texts(NamedTuple):
    """Arrow's layout: text i is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`. Both are read-only."""

    data: Bytes
    offsets: Ints


def read_only(buffer: pa.Buffer | bytes, dtype: type[np.generic]) -> np.ndarray:
    """View a buffer. numba compiles anew for writable arrays, so every view is made read-only."""
    return np.frombuffer(memoryview(buffer).toreadonly(), dtype)


def texts_of(column: pa.Array | Sequence[str] | Sequence[bytes]) -> Texts:
    """View a string or binary Arrow array without nulls, or pack a list."""
    array = column if isinstance(column, pa.Array) else pa.array(column, pa.binary())
    _, offsets, data = array.buffers()
    bounds = read_only(offsets, np.int32)[array.offset : array.offset + len(array) + 1]
    return Texts(read_only(data or b"", np.uint8), bounds)


def unpack(texts: Texts) -> list[bytes]:
    buffers = [None, pa.py_buffer(texts.offsets), pa.py_buffer(texts.data)]
    values: list[bytes] = pa.Array.from_buffers(pa.binary(), len(texts.offsets) - 1, buffers).to_pylist()
    return values


@kernel
def mix(key: int) -> int:
    """Spread each bit of `key` over all 64 (the SplitMix64 finaliser)."""
    x = np.uint64(key)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def key_of(data: Bytes, start: int, end: int) -> int:
    """Hash `data[start:end]` (FNV-1a, then `mix`). Stored models and state hold these keys."""
    if start == end:
        return NO_KEY
    x = np.uint64(0xCBF29CE484222325)
    for i in range(start, end):
        x = (x ^ np.uint64(data[i])) * np.uint64(0x100000001B3)
    return mix(np.int64(x)) or 1  # type: ignore[arg-type]


@kernel
def _fill_keys(texts: Texts, keys: Longs) -> None:
    for i in range(len(keys)):
        keys[i] = key_of(texts.data, texts.offsets[i], texts.offsets[i + 1])


def keys_of(texts: Texts) -> Longs:
    """Return the key of each text."""
    keys = np.empty(len(texts.offsets) - 1, np.int64)
    _fill_keys(texts, keys)
    return keys
