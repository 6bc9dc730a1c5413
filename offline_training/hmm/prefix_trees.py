"""Packs sessions into prefix trees, so that a prefix which many sessions share is computed only once."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offline_training.data.dataset import Dataset
from streams.jit.kernels import Flags, Floats, Ints, Longs, compiled

TREE_EVENTS = 4096
SORTED_STEPS = 3  # sequences are sorted by this many items; longer prefixes are seldom shared


class Sequences(NamedTuple):
    """Sequence s is `items[bounds[s]:bounds[s + 1]]`, and none is empty."""

    items: Ints
    bounds: Longs


class Tree(NamedTuple):
    """A node stands for a prefix of some sequences. A stem is a node that has children.

    Both are numbered level by level. Stem 0 is the root, the empty prefix, which is not a node.
    """

    items: Ints  # (nodes,): the last item of the prefix
    parents: Ints  # (nodes,): the parent's stem number
    stems: Ints  # (nodes,): the node's own number as a stem, or 0 for a leaf
    visits: Floats  # (nodes,): the number of sequences with this prefix
    ends: Floats  # (nodes,): the number of sequences that end here
    levels: Longs  # (levels + 1, 2): each level's first node and first stem


def sequences_of(dataset: Dataset, longest: int) -> Sequences:
    """Return the items of the last `longest` events of each session."""
    sizes = np.diff(np.flatnonzero(dataset.opens_session), append=len(dataset.items))
    kept = np.minimum(sizes, longest)
    keep = np.repeat(np.tile([False, True], len(sizes)), np.column_stack([sizes - kept, kept]).ravel())
    return Sequences(dataset.items[keep], np.concatenate([[0], np.cumsum(kept)]))


def select(sequences: Sequences, chosen: Flags) -> Sequences:
    sizes = np.diff(sequences.bounds)
    items = sequences.items[np.repeat(chosen, sizes)]
    return Sequences(items, np.concatenate([[0], np.cumsum(sizes[chosen])]))


def trees_of(sequences: Sequences) -> list[Tree]:
    """Sort the sequences by their first items, and make a tree of each run of about TREE_EVENTS."""
    items, firsts, sizes = sequences.items, sequences.bounds[:-1], np.diff(sequences.bounds)
    keys = np.zeros(len(sizes), np.int64)
    for step in range(SORTED_STEPS):
        # Keys can collide in a huge catalogue. That only means that fewer nodes are shared.
        keys = keys << 21 | np.where(step < sizes, items.take(firsts + step, mode="clip") + 2, 0) % 2**21
    order = np.argsort(keys, kind="stable")
    firsts, sizes = firsts[order], sizes[order]
    cuts = np.searchsorted(np.cumsum(sizes) - sizes, range(0, len(items), TREE_EVENTS))
    runs = pairwise(np.unique([*cuts, len(sizes)]))
    return [_build_tree(items, firsts[first:last], sizes[first:last]) for first, last in runs]


@compiled()
def _build_tree(items: Ints, firsts: Longs, sizes: Longs) -> Tree:
    """Build the tree of the sequences that start at `firsts`. Only adjacent sequences share nodes."""
    last, parents, own = np.zeros((3, sizes.sum()), np.int32)
    visits, ends = np.zeros((2, sizes.sum()), np.float32)
    levels = np.empty((sizes.max() + 1, 2), np.int64)
    active, reached = np.arange(len(sizes)), np.zeros(len(sizes), np.int32)
    node, stem, count = -1, 0, len(sizes)
    for step in range(len(levels)):
        levels[step, 0], levels[step, 1] = node + 1, stem + 1
        arrivals, count = active[:count], 0
        for sequence in arrivals:
            item = items[firsts[sequence] + step]
            if node < 0 or last[node] != item or parents[node] != reached[sequence]:
                node += 1
                last[node], parents[node] = item, reached[sequence]
            visits[node] += 1
            if step + 1 == sizes[sequence]:
                ends[node] += 1
                continue
            if not own[node]:
                stem += 1
                own[node] = stem
            reached[sequence], active[count] = stem, sequence
            count += 1
    used = slice(node + 1)
    return Tree(
        last[used].copy(),
        parents[used].copy(),
        own[used].copy(),
        visits[used].copy(),
        ends[used].copy(),
        levels,
    )
