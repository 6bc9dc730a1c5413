"""Arrays that start on a cache line. NumPy's start 16 bytes in, so each vector load would span two lines."""

from math import prod
from typing import Any

import numpy as np

_LINE_BYTES = 64


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    size = prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _LINE_BYTES, np.uint8)
    array: np.ndarray = room[-room.ctypes.data % _LINE_BYTES :][:size].view(dtype)
    return array.reshape(shape)
