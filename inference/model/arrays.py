"""Checks a stored model's arrays. Kernels do not check bounds, so a wrong array could crash a worker."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from inference.model.mlp import HIDDEN
from inference.sources import CONTEXT_FEATURES, FEATURE_NAMES
from streams.events import MAX_ID_BYTES
from streams.jit.kernels import Bytes, Ints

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
    "network.linear": (np.float32, ("inputs",)),
    "network.hidden": (np.float32, (HIDDEN, "inputs")),
    "network.context": (np.float32, (HIDDEN, "context inputs")),
    "network.outputs": (np.float32, (HIDDEN,)),
    "network.feature_names": (np.uint8, ("name bytes",)),
    "network.context_names": (np.uint8, ("context name bytes",)),
    "regulars.counts": (np.int32, ("items",)),
    "regulars.visitors": (np.bool_, ("visitors",)),
    "item_ids.data": (np.uint8, ("id bytes",)),
    "item_ids.offsets": (np.int32, ("id bounds",)),
}

_FORMAT_1_FEATURES = """
    recency intent hmm taste popularity trend_5m trend_30m trend_12h trend_14d next_fast next_slow
    together_fast together_slow search trend_in_interest lift likeness newness own_count own_in_session
    own_nearness own_freshness own_strength
"""
_FORMAT_1_CONTEXT = """
    bias session_events kept_events item_repeats event_strength item_in_model traffic item_next_fast
    item_next_slow item_trend pause return_rate
"""


def names_array(names: Iterable[str]) -> Bytes:
    return np.frombuffer(" ".join(names).encode(), np.uint8)


def with_feature_names(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return a model's arrays with the names of its features in place of their indices."""
    stored = dict(arrays)
    stored["network.feature_names"] = names_array(FEATURE_NAMES[i] for i in stored.pop("network.features"))
    stored["network.context_names"] = names_array(CONTEXT_FEATURES)
    return stored


def checked_arrays(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `with_feature_names`, matching features by name. Raise ValueError with the first fault."""
    arrays = _from_format_1(stored) if "network.moment" in stored else dict(stored)
    sizes = _sizes_of(arrays)
    _check_values(arrays, sizes)
    arrays["network.features"] = _indices(arrays["network.feature_names"], FEATURE_NAMES, sizes["inputs"] - 1)
    columns = _indices(arrays["network.context_names"], CONTEXT_FEATURES, sizes["context inputs"])
    context = np.zeros((HIDDEN, len(CONTEXT_FEATURES)), np.float32)
    context[:, columns] = arrays["network.context"]
    return arrays | {"network.context": context}


def _from_format_1(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 stored no names, and no regular visitors."""
    return {
        **arrays,
        "network.context": arrays["network.moment"],
        "network.feature_names": names_array(_FORMAT_1_FEATURES.split()),
        "network.context_names": names_array(_FORMAT_1_CONTEXT.split()),
        "regulars.counts": np.zeros(np.size(arrays.get("intent.biases", ())), np.int32),
        "regulars.visitors": np.zeros(np.size(arrays.get("visitor_keys", ())), np.bool_),
    }


def _indices(stored: Bytes, known: Sequence[str], count: int) -> Ints:
    names = stored.tobytes().decode(errors="replace").split()
    for name in names:
        if name not in known:
            raise ValueError(f"its ranker has the feature {name[:40]!r}, which this nextclick lacks")
    if not len(names) == len(set(names)) == count:
        raise ValueError(f"its ranker has weights for {count} features, but {len(set(names))} distinct names")
    return np.array([known.index(name) for name in names], np.int32)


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
