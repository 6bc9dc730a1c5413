"""Kernels do not check bounds, so a version is checked when it is loaded."""

from dataclasses import replace

import numpy as np
import pytest

from inference.model import store as versions
from inference.model.arrays import names_array
from inference.model.parameters import tensors_of
from inference.model.store import BadVersionError, ModelStore
from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from inference.sources import CONTEXT_FEATURES, FEATURE_NAMES
from tests.support.generated import shop_log, trained, views_of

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
    (
        "network.feature_names",
        lambda _: names_array(["glamour", *FEATURE_NAMES[1:]]),
        "feature 'glamour', which",
    ),
    ("network.feature_names", lambda _: names_array(FEATURE_NAMES[1:]), "weights for 23 features, but 22"),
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
        with pytest.raises(BadVersionError, match=f"no array {name}"):
            load({other: tensors[other] for other in tensors.keys() - {name}})


def test_features_are_matched_by_name_in_any_order(model, load):
    tensors, rng = tensors_of(model), np.random.default_rng(0)
    for name in ("network.linear", "network.hidden", "network.context", "network.outputs"):
        tensors[name] = rng.normal(0, 0.3, tensors[name].shape).astype(np.float32)
    order, context_order = rng.permutation(len(FEATURE_NAMES)), rng.permutation(len(CONTEXT_FEATURES))
    shuffled = tensors | {
        "network.linear": tensors["network.linear"][[*order, -1]],
        "network.hidden": tensors["network.hidden"][:, [*order, -1]],
        "network.context": tensors["network.context"][:, context_order],
        "network.feature_names": names_array(FEATURE_NAMES[i] for i in order),
        "network.context_names": names_array(CONTEXT_FEATURES[i] for i in context_order),
    }
    (views,) = views_of(shop_log(visitors=20))
    usual, other = (Ranker(load(arrays), RankingSettings()).rank(views) for arrays in (tensors, shuffled))
    assert usual.scores.any()
    np.testing.assert_allclose(other.scores, usual.scores, rtol=1e-3)
