"""Checks a stored model's arrays. Kernels do not check bounds, so a wrong array could crash a worker."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np

from inference.model.mlp import HIDDEN
from inference.sources import CONTEXT_INPUTS, FEATURE_NAMES, INPUTS, SOURCES
from streams.events import MAX_ID_BYTES
from streams.jit.kernels import Bytes

# Each array's type and shape. A named size must be the same wherever it occurs.
_LAYOUT: dict[str, tuple[type[np.generic], tuple[int | str, ...]]] = {
    "visitor_keys": (np.int64, ("visitors",)),
    "hmm.initial": (np.float32, ("states",)),
    "hmm.transitions": (np.float32, ("states", "states")),
    "hmm.emissions": (np.float32, ("items", "states")),
    "intent.contexts": (np.float32, ("items", "intent factors")),
    "intent.targets": (np.float32, ("items", "intent factors")),
    "intent.biases": (np.float32, ("items",)),
    "taste.visitors": (np.float32, ("visitors", "taste factors")),
    "taste.items": (np.float32, ("items", "taste factors")),
    "taste.projection": (np.float32, ("taste factors", "taste factors")),
    "feedback.type_keys": (np.int64, ("types",)),
    "feedback.type_weights": (np.float32, ("types",)),
    "feedback.rating_scale": (np.float32, ("rating scale",)),
    "candidates.neighbours": (np.int32, ("items", "neighbours")),
    "candidates.state_items": (np.int32, ("states", "state items")),
    "candidates.popular": (np.int32, ("items",)),
    "candidates.popularity": (np.float32, ("items",)),
    "habits.return_share": (np.float32, (1,)),
    "network.linear": (np.float32, (INPUTS,)),
    "network.hidden": (np.float32, (HIDDEN, INPUTS)),
    "network.moment": (np.float32, (HIDDEN, CONTEXT_INPUTS)),
    "network.outputs": (np.float32, (HIDDEN,)),
    "network.heard": (np.bool_, (len(SOURCES),)),
    "regulars.counts": (np.int32, ("items",)),
    "regulars.visitors": (np.bool_, ("visitors",)),
    "item_ids.data": (np.uint8, ("id bytes",)),
    "item_ids.offsets": (np.int32, ("id bounds",)),
}

_FORMAT_1_NAMES = """
    recency intent hmm taste popularity trend_5m trend_30m trend_12h trend_14d next_fast next_slow
    together_fast together_slow search trend_in_interest lift likeness newness own_count own_in_session
    own_nearness own_freshness own_strength mixture
    moment.bias moment.session_events moment.kept_events moment.item_repeats moment.event_strength
    moment.item_in_model moment.traffic moment.item_next_fast moment.item_next_slow moment.item_trend
    moment.pause moment.return_rate
    source.recently_seen source.often_next source.likely_interest source.long_term_taste source.popular
    source.trending source.clicked_next source.seen_together source.after_search source.similar_visitors
    source.trending_in_interest
"""


def names_array(names: Sequence[str]) -> Bytes:
    return np.frombuffer(" ".join(names).encode(), np.uint8)


def checked_arrays(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return a version's arrays in the current format, or raise ValueError with the first fault."""
    arrays = dict(stored)
    if "feature_names" not in arrays:
        arrays = _format_1_defaults(arrays) | arrays
    _check_names(arrays["feature_names"].tobytes().decode(errors="replace").split())
    _check_values(arrays, _sizes_of(arrays))
    return arrays


def _format_1_defaults(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays that format 1 lacks. It did not record regulars, so none is known."""
    return {
        "feature_names": names_array(_FORMAT_1_NAMES.split()),
        "regulars.counts": np.zeros(np.size(arrays.get("intent.biases", ())), np.int32),
        "regulars.visitors": np.zeros(np.size(arrays.get("visitor_keys", ())), np.bool_),
    }


def _check_names(names: Sequence[str]) -> None:
    for stored, own in zip_longest(names, FEATURE_NAMES, fillvalue="nothing"):
        if stored != own:
            raise ValueError(f"its ranker has the feature {stored[:40]!r} where this nextclick has {own!r}")


def _sizes_of(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    """Check every array's type and shape, and return the named sizes."""
    sizes: dict[str, int] = {}
    for name, (dtype, shape) in _LAYOUT.items():
        if (array := arrays.get(name)) is None:
            raise ValueError(f"it has no array {name}")
        if array.dtype != dtype:
            raise ValueError(f"{name} has the type {array.dtype}, not {np.dtype(dtype)}")
        if array.ndim != len(shape):
            raise ValueError(f"{name} has {array.ndim} dimensions, not {len(shape)}")
        expected = tuple(
            sizes.setdefault(size, found) if isinstance(size, str) else size
            for size, found in zip(shape, array.shape, strict=True)
        )
        if array.shape != expected:
            raise ValueError(f"{name} has the shape {array.shape}, not {expected}")
    return sizes


def _check_range(name: str, values: np.ndarray, least: float, most: float) -> None:
    if values.size and not least <= values.min() <= values.max() <= most:  # NaN fails too
        raise ValueError(f"{name} has a value outside {least:.10g} to {most:.10g}")


def _check_values(arrays: Mapping[str, np.ndarray], sizes: Mapping[str, int]) -> None:
    for size in ("states", "intent factors", "taste factors"):
        if not sizes[size]:
            raise ValueError(f"it has no {size}")
    if sizes["rating scale"] not in (0, 2):
        raise ValueError(f"feedback.rating_scale has {sizes['rating scale']} values, not 0 or 2")
    if sizes["id bounds"] != sizes["items"] + 1:
        raise ValueError(f"item_ids.offsets has {sizes['id bounds']} values, not {sizes['items'] + 1}")
    last_item, finite = sizes["items"] - 1, float(np.finfo(np.float32).max)
    ranges = {name: (-finite, finite) for name, (dtype, _) in _LAYOUT.items() if dtype is np.float32}
    ranges |= dict.fromkeys(("hmm.initial", "hmm.transitions", "hmm.emissions"), (0, finite))
    ranges |= dict.fromkeys(("candidates.state_items", "candidates.popular"), (0, last_item))
    ranges |= {"candidates.neighbours": (-1, last_item), "item_ids.offsets": (0, sizes["id bytes"])}
    for name, (least, most) in ranges.items():
        _check_range(name, arrays[name], least, most)
    _check_range("the steps of item_ids.offsets", np.diff(arrays["item_ids.offsets"]), 1, MAX_ID_BYTES)
