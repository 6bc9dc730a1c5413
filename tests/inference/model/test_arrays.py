"""Kernels do not check bounds, so a version is checked when it is loaded."""

from dataclasses import replace

import numpy as np
import pytest

from inference.model import arrays as model_arrays
from inference.model import store as versions
from inference.model.arrays import names_array
from inference.model.parameters import tensors_of
from inference.model.store import BadVersionError, ModelStore
from inference.sources import FEATURE_NAMES
from tests.support.generated import shop_log, trained

SWAPPED = (FEATURE_NAMES[1], FEATURE_NAMES[0], *FEATURE_NAMES[2:])
FAULTS = [
    (
        "network.hidden",
        lambda array: array[:, :-1],
        r"network.hidden has the shape \(16, 23\), not \(16, 24\)",
    ),
    ("intent.targets", lambda array: array.ravel(), "intent.targets has 1 dimensions, not 2"),
    ("candidates.popular", lambda array: array.astype(np.int64), "has the type int64, not int32"),
    ("candidates.popular", lambda array: array - 1, "candidates.popular has a value outside 0 to"),
    ("candidates.neighbours", lambda array: array + 1, "candidates.neighbours has a value outside -1 to"),
    ("candidates.state_items", lambda array: array + 1, "candidates.state_items has a value outside"),
    ("item_ids.offsets", lambda array: array[::-1], "steps of item_ids.offsets"),
    ("hmm.emissions", lambda array: -array, "hmm.emissions has a value outside"),
    ("feedback.rating_scale", lambda _: np.ones(1, np.float32), "rating_scale has 1 values"),
    ("feature_names", lambda _: names_array(SWAPPED), "feature 'intent' where this nextclick has 'recency'"),
]


@pytest.fixture(scope="module")
def model():
    return trained(shop_log(visitors=20))


@pytest.fixture
def load(model, tmp_path, monkeypatch):
    """Store the arrays with a correct checksum, and load them."""

    def store_and_load(tensors):
        monkeypatch.setattr(versions, "tensors_of", lambda _: tensors)
        store = ModelStore(str(tmp_path))
        store.add(replace(model, version=(version := f"20270101T000000-{len(store.names()):04}")))
        return store.load(version)

    return store_and_load


@pytest.mark.parametrize(("name", "spoil", "message"), FAULTS, ids=[name for name, *_ in FAULTS])
def test_a_wrong_array_is_refused_by_name(model, load, name, spoil, message):
    tensors = tensors_of(model)
    with pytest.raises(BadVersionError, match=message):
        load(tensors | {name: spoil(tensors[name])})


def test_no_array_may_be_missing_or_short(model, load):
    tensors = tensors_of(model)
    for name, array in tensors.items():
        if len(array):
            with pytest.raises(BadVersionError, match="damaged"):
                load(tensors | {name: array[:-1]})
        if name != "feature_names":
            with pytest.raises(BadVersionError, match=f"no array {name}"):
                load({other: tensors[other] for other in tensors.keys() - {name}})


def test_a_version_of_format_1_has_that_formats_features(model, load, monkeypatch):
    old = {name: array for name, array in tensors_of(model).items() if not name.startswith(("feat", "reg"))}
    assert not load(old).parameters.regulars.counts.any()
    monkeypatch.setattr(model_arrays, "FEATURE_NAMES", SWAPPED)
    with pytest.raises(BadVersionError, match="feature 'recency' where"):
        load(old)
