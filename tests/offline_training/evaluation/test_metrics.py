import numpy as np
import pytest

from offline_training.evaluation.cases import cases_of, segments_of
from offline_training.evaluation.metrics import bootstrap, coverage, measure
from offline_training.evaluation.timeline import NONE, numbers_of
from streams.jit.strings import keys_of, texts_of
from tests.offline_training.evaluation.visits import random_clicks, timeline_for

A, B, C, D = range(4)  # items are numbered as they appear


def test_a_case_is_an_event_whose_session_goes_on_to_another_item():
    # event   0  1  2  3   4   5   6   7
    # ann     a     b  b   c   d   ?   a      ? is a search; 31 minutes pass between c and d
    # bob        a
    timeline = timeline_for("xyxxxxxx", [*"aabbcd", "", "a"], [0, 0, 1, 2, 32, 63, 64, 65])
    assert cases_of(timeline, 0, 8, 100, 0).events.tolist() == [0, 3, 6]
    assert cases_of(timeline, 1, 7, 100, 0).events.tolist() == [3]


def test_a_sample_is_seeded_and_in_time_order():
    timeline = timeline_for(*random_clicks())
    whole = cases_of(timeline, 0, 600, 600, 0).events.tolist()
    first, again, other = (cases_of(timeline, 0, 600, 50, seed) for seed in (1, 1, 2))
    assert first.events.tolist() == again.events.tolist() != other.events.tolist()
    assert first.events.tolist() == sorted(set(first.events) & set(whole))
    assert (len(first.events), first.population) == (50, len(whole))


def test_segments_tell_repeats_and_first_sessions():
    # ann  a b a . . . c b
    timeline = timeline_for("xxxxx", "abacb", [0, 1, 2, 100, 101])
    segments = segments_of(timeline, np.array([0, 1, 3]))
    assert {name: members.tolist() for name, members in segments.items()} == {
        "all": [True, True, True],
        "repeats": [False, True, True],
        "discoveries": [True, False, False],
        "new_visitors": [True, True, False],
        "returning_visitors": [False, False, True],
    }


def test_keys_become_numbers():
    keys = keys_of(texts_of(["b", "unseen", "", "a"]))
    assert numbers_of(timeline_for("xxx", "abb"), keys).tolist() == [B, NONE, NONE, A]


def test_metrics_of_worked_lists():
    # training: a a a b      then one session: a b c b a d
    timeline = timeline_for("xxxxyyyyyy", "aaab" + "abcbad")
    lists = np.array([[C, D, B], [C, NONE, NONE], [A, NONE, NONE], [NONE, NONE, NONE]], np.int32)
    measured = measure(timeline, np.array([4, 5, 6, 7], np.int32), 4, lists)
    expected = [
        # HR, MRR, NDCG, precision, recall, popularity
        [1, 1 / 3, 1 / 2, 1, 1, np.log(2) / 3],
        [1, 1, 1, 1 / 3, 1 / 3, 0],
        [0, 0, 0, 1 / 3, 1 / 3, np.log(4)],
        [0, 0, 0, 0, 0, 0],
    ]
    assert measured == pytest.approx(np.array(expected))
    assert coverage(timeline, lists[1:]) == 2 / 4


def test_interval_of_independent_lists_is_the_binomial_one():
    hits = np.arange(400.0)[:, None] % 2
    margin = 1.96 * 0.5 / np.sqrt(400)
    assert bootstrap(hits, np.arange(400), 0)[0] == pytest.approx(
        [0.5, 0.5 - margin, 0.5 + margin], abs=0.007
    )


def test_more_lists_of_the_same_visitors_do_not_narrow_the_interval():
    hits, visitors = np.arange(40.0)[:, None] % 2, np.arange(40)
    assert bootstrap(hits.repeat(9, 0), visitors.repeat(9), 0) == pytest.approx(bootstrap(hits, visitors, 0))
