"""A trained model: its arrays, and what is known of its training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from inference.model.arrays import checked_arrays, with_feature_names
from inference.model.factors import Feedback, Intent, Taste
from inference.model.hmm import Hmm
from inference.model.mlp import HIDDEN, Mlp
from inference.sources import CONTEXT_INPUTS, REASONS, SOURCE_OF
from streams.jit.kernels import Flags, Floats, Ints, Longs
from streams.jit.strings import Texts, keys_of, read_only, texts_of

VERSION_PATTERN = r"\d{8}T\d{6}-[0-9a-f]{4}"
USUAL_RETURN_SHARE = 0.2


class Candidates(NamedTuple):
    """Items worth scoring, best first. A row of `neighbours` that runs out ends in -1."""

    neighbours: Ints  # (items, n): likely to follow each item
    state_items: Ints  # (states, n): likely in each interest
    popular: Ints  # (items,)
    popularity: Floats  # (items,), by item: its share of recent events


class Habits(NamedTuple):
    return_share: Floats  # (1,): of the moves to another item, those to one of the visitor's recent items


class Regulars(NamedTuple):
    """The training log's regular visitors: those with events on more than REGULAR_ITEMS items."""

    counts: Ints  # (items,): how many of them have an event on each item
    visitors: Flags  # by row of `Taste.visitors`


class Parameters(NamedTuple):
    """What kernels score with. Items are numbered by their place in `Model.item_ids`."""

    hmm: Hmm
    intent: Intent
    taste: Taste
    feedback: Feedback
    candidates: Candidates
    habits: Habits
    network: Mlp
    regulars: Regulars


@dataclass(frozen=True)
class Provenance:
    """What a model was trained on, and how."""

    events: int
    first_ms: int
    last_ms: int
    settings: dict[str, Any]
    curves: dict[str, list[float]]  # each part's loss or log-likelihood, round by round
    scores: dict[str, float] = field(default_factory=dict)  # on events that it was not fitted to
    warm_from: str | None = None  # the version that training started from


@dataclass(frozen=True, eq=False)
class Model:
    version: str
    item_ids: Texts
    visitor_keys: Longs  # of the rows of `Taste.visitors`
    parameters: Parameters
    provenance: Provenance


def new_version() -> str:
    """Return a version's name. Its suffix is the fraction of the second, so that names sort by age."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}-{now.microsecond * 0x10000 // 10**6:04x}"


def tensors_of(model: Model) -> dict[str, np.ndarray]:
    """Return the arrays to store, each under a name such as `hmm.initial`."""
    groups = {"item_ids": model.item_ids, **model.parameters._asdict()}
    named = {f"{group}.{name}": array for group in groups for name, array in groups[group]._asdict().items()}
    return with_feature_names({"visitor_keys": model.visitor_keys, **named})


def _with_unit_weights(feedback: Feedback, provenance: Provenance) -> Feedback:
    """Add the types that were set to weigh 1. Release 0.2.0 left them out, and their role may weigh more."""
    weights = provenance.settings.get("event_weights")
    names = [name for name, weight in weights.items() if weight == 1] if isinstance(weights, dict) else []
    keys = np.setdiff1d(keys_of(texts_of(names)), feedback.type_keys)
    return feedback._replace(
        type_keys=np.append(feedback.type_keys, keys),
        type_weights=np.append(feedback.type_weights, np.ones(len(keys), np.float32)),
    )


def model_of(version: str, tensors: Mapping[str, np.ndarray], provenance: Provenance) -> Model:
    """Undo `tensors_of`. Arrays that the kernels could not safely use are a ValueError."""
    tensors = checked_arrays(tensors)
    groups = {
        group: kind(*(tensors[f"{group}.{name}"] for name in kind._fields))
        for group, kind in get_type_hints(Parameters).items()
    }
    groups["feedback"] = _with_unit_weights(groups["feedback"], provenance)
    item_ids = Texts(
        read_only(tensors["item_ids.data"].data, np.uint8),
        read_only(tensors["item_ids.offsets"].data, np.int32),
    )
    return Model(version, item_ids, tensors["visitor_keys"], Parameters(**groups), provenance)


def fixed_mlp(without: str | None = None) -> Mlp:
    """Return an MLP whose scores are in proportion to the prior, on the features of all sources but one."""
    features = np.flatnonzero([REASONS[source] != without for source in SOURCE_OF]).astype(np.int32)
    inputs = len(features) + 1
    shapes = (inputs, (HIDDEN, inputs), (HIDDEN, CONTEXT_INPUTS), HIDDEN)
    linear, hidden, context, outputs = (np.zeros(shape, np.float32) for shape in shapes)
    linear[-1] = 4 * np.log(2)
    return Mlp(linear, hidden, context, outputs, features)


def blank_model() -> Model:
    """Return a model that knows no item and no visitor, to rank with until one is trained."""

    def ones(*shape: int) -> Floats:
        return np.ones(shape, np.float32)

    parameters = Parameters(
        Hmm(ones(1), ones(1, 1), ones(0, 1)),
        Intent(ones(0, 1), ones(0, 1), ones(0)),
        Taste(ones(0, 1), ones(0, 1), ones(1, 1)),
        Feedback(np.empty(0, np.int64), ones(0), ones(0)),
        Candidates(np.empty((0, 0), np.int32), np.empty((1, 0), np.int32), np.empty(0, np.int32), ones(0)),
        Habits(ones(1) * USUAL_RETURN_SHARE),
        fixed_mlp(),
        Regulars(np.empty(0, np.int32), np.empty(0, np.bool_)),
    )
    return Model("", texts_of([]), np.empty(0, np.int64), parameters, Provenance(0, 0, 0, {}, {}))
