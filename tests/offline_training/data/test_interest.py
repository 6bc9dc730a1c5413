import numpy as np
import pyarrow as pa
import pytest

from inference.model.parameters import Provenance, model_of, tensors_of
from inference.settings import RankingSettings
from offline_training.data.compact import compact
from offline_training.data.dataset import dataset_of
from offline_training.data.interest import roles_of
from offline_training.evaluation.timeline import NONE, timeline_of
from offline_training.factorisation.taste import feedback_of, ratings_of
from offline_training.replay import Replay
from offline_training.settings import TrainingSettings
from offline_training.train import train
from streams.events import make_batch
from streams.jit.strings import keys_of, texts_of, unpack
from streams.roles import Role
from streams.settings import BehaviourSettings

BEHAVIOUR = BehaviourSettings(
    event_roles={"Gefällt nicht!": "dislike", "cart": "view", "1": "cart", "-1": "negative"}
)
EVENTS = [  # item, type, quantity, role
    ("a", "product viewed", np.nan, Role.VIEW),
    ("b", "1", 1, Role.CART),
    ("c", "-1", 1, Role.NEGATIVE),
    ("d", "order completed", -1, Role.NEGATIVE),
    ("e", "gefällt_nicht", -1, Role.DISLIKE),
    ("f", "cart", np.nan, Role.VIEW),
    ("g", "order completed", 2, Role.PURCHASE),
]
ITEMS, TYPES, QUANTITIES, ROLES = map(list, zip(*EVENTS, strict=True))
LOG = pa.table(
    make_batch(7, user_id=["u"] * 7, item_id=ITEMS, event_type=TYPES, quantity=QUANTITIES, timestamp=range(7))
)


@pytest.mark.parametrize("log", [LOG, compact(LOG)], ids=["full", "compact"])
def test_training_and_a_stored_state_have_the_same_roles(log):
    replay = Replay(None, RankingSettings(), BEHAVIOUR)
    replay.warm(log.slice(0, 6))
    ((_, views),) = replay.views(log.slice(6))
    assert views.events["role"][views.kept[:7]].tolist() == roles_of(log, BEHAVIOUR).tolist() == ROLES


def test_negative_events_are_neither_learnt_nor_predicted():
    assert unpack(dataset_of(compact(LOG), 10, BEHAVIOUR).item_ids) == [b"a", b"b", b"f", b"g"]
    assert timeline_of(LOG, BEHAVIOUR).items.tolist() == [0, 1, NONE, NONE, NONE, 2, 3]


@pytest.mark.parametrize(("weights", "expected"), [("", [1, 3, 1, 5]), ("Order Completed=1", [1, 3, 1, 1])])
def test_a_type_weighs_by_its_role_unless_it_is_given_a_weight(weights, expected):
    feedback = feedback_of(LOG, TrainingSettings(event_weights=weights))
    found = ratings_of(LOG, dataset_of(LOG, 10, BEHAVIOUR), feedback, BEHAVIOUR).weights
    assert 2**found - 1 == pytest.approx(expected)


def test_a_model_that_did_not_list_its_weights_of_1_keeps_them():
    tensors = tensors_of(train(LOG, TrainingSettings(), BEHAVIOUR, progress=False))
    provenance = Provenance(0, 0, 0, {"event_weights": {"buy": 1.0}}, {})
    feedback = model_of("", tensors, provenance).parameters.feedback
    assert (feedback.type_keys.tolist(), feedback.type_weights.tolist()) == (
        [*keys_of(texts_of(["buy"]))],
        [1],
    )
