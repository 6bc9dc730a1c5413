import numpy as np
import pyarrow as pa
import pytest

from nextclick.demo.shop import generate_clicks
from offline_training.data.compact import compact, expanded
from offline_training.data.dataset import dataset_of
from streams.events import make_batch
from streams.settings import BehaviourSettings

READ = ["user_id", "item_id", "event_type", "timestamp", "event_id", "query"]


@pytest.mark.parametrize("more", [{}, {"event_id": ["a", "", "c"], "query": ["", "hat", ""]}])
def test_a_compact_log_expands_to_the_same_events(more):
    columns = {"user_id": ["ann", "bob", "ann"], "item_id": ["x", "", "y"], "timestamp": [1, 2, 3], **more}
    log = pa.Table.from_batches([make_batch(3, **columns, value=[1, 2, 3])] * 2)
    again = pa.Table.from_batches(map(expanded, compact(log).slice(1).to_batches(2)))
    assert again.select([*READ, "value"]) == log.slice(1).select([*READ, "value"])


def test_part_of_a_compact_log_knows_only_its_own_visitors_and_items():
    log = generate_clicks(300, 10**12)
    plain, small = (dataset_of(own.slice(1000, 200), 50, BehaviourSettings()) for own in (log, compact(log)))
    assert len(small.visitor_keys) == len(set(log["user_id"].slice(1000, 200).to_pylist()))
    np.testing.assert_equal(small, plain)
