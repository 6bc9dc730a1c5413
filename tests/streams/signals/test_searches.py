import numpy as np
import pytest

from inference.model.parameters import blank_model
from streams.events import make_batch
from streams.settings import BehaviourSettings
from streams.signals.searches import SEARCH_REACH, search_key
from streams.signals.updates import updates_of
from streams.visitors.behaviour import Behaviour
from streams.visitors.in_memory import MemoryVisitors


@pytest.mark.parametrize("other", ["kaffee crème", "CRÈME, Kaffee!", " cre\u0300me\u3000\uff4baffee"])
def test_order_case_punctuation_and_unicode_forms_do_not_change_a_search(other):
    assert search_key(other) == search_key("crème kaffee") != search_key("kaffee")


def test_a_plain_search_has_the_key_that_release_0_2_0_stored():
    assert search_key("Running shoes 42") == 2457691258422718858


@pytest.mark.parametrize("late", [False, True])
def test_a_search_counts_for_the_events_within_its_reach(late):
    times_ms = sorted(range(1, 20), reverse=late)
    batch = make_batch(
        20,
        user_id=["u"] * 20,
        timestamp=[0, *times_ms],
        query=["tent"] + [""] * 19,
        item_id=["", *map(str, times_ms)],
    )
    views = MemoryVisitors(Behaviour(BehaviourSettings())).apply(batch).views
    found = updates_of(views, np.arange(20), blank_model().parameters.feedback).rows["query"][1:]
    # A late event lands right after the search, since those between them have not come yet.
    assert found.tolist() == [search_key("tent") * (late or ms <= SEARCH_REACH) for ms in times_ms]
