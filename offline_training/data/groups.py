"""Grouping an array's positions by their label."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streams.jit.kernels import Ints, Longs


class Groups(NamedTuple):
    """Group g holds `members[bounds[g]:bounds[g + 1]]`, in ascending order."""

    members: Ints
    bounds: Longs


def group(labels: Ints, count: int) -> Groups:
    """Group the positions in `labels` by their value, in linear time. Negative labels are left out."""
    positions = np.flatnonzero(labels >= 0).astype(np.int32)
    table = csr_array(
        (np.ones(len(positions), np.bool_), (labels[positions], positions)), (count, len(labels))
    )
    return Groups(table.indices.astype(np.int32, copy=False), table.indptr.astype(np.int64))
