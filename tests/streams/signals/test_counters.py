import random
from collections import Counter

import numpy as np
import pytest

from inference.model.parameters import blank_model
from streams.jit.strings import keys_of, texts_of
from streams.signals.codec import copy_tables, learn_record, pack_tables, pack_updates, restore_tables
from streams.signals.counters import BACKWARD, FAST, HALF_LIVES_MS, SLOT_MASK, SLOW, TRENDS, new_signals
from streams.signals.updates import updates_of
from tests.support.generated import MINUTE, log_of, views_of

START = 28_000_000  # minutes
TYPES = blank_model().parameters.feedback


def records_of(log, first_seq=0):
    (views,) = views_of(log)
    updates = updates_of(views, np.arange(len(log)) + first_seq, TYPES)
    return list(
        pack_updates(updates, np.zeros(len(views.rows), np.int32), updates.rows["weight"] > 0, "layout")
    )


def learned(*records, signals=None):
    signals = new_signals() if signals is None else signals
    for record in records:
        learn_record(signals, record, "layout")
    return signals


def item_of(signals, name):
    (found,) = signals.items[signals.items["key"] == keys_of(texts_of([name]))[0]]
    return found


def trend(signals, name):
    return item_of(signals, name)["trend"] / signals.state[0]["gains"][:TRENDS]


def pair(signals, first, second):
    slot = item_of(signals, first)["ref"] & SLOT_MASK
    places = signals.pair_refs[slot] == item_of(signals, second)["ref"]
    return signals.pair_weights[slot][:, places].sum(axis=1) / signals.state[0]["gains"][[FAST, SLOW] * 2]


def test_counts_equal_their_naive_twin_over_many_half_lives():
    """Visitors come four at a time, so the clock is at their minute once all four have clicked."""
    rng, names, rows, sessions = random.Random(1), "abcdef", [], []
    for visit, minute in enumerate(sorted(rng.sample(range(START, START + 9000), 60))):
        rows += [(f"{visit}-{n}", "door", minute) for n in range(4)]
        sessions.append((minute, items := rng.sample(names, 4)))
        rows += [(f"{visit}-0", item, minute) for item in items]
    signals, now = learned(*records_of(log_of(*zip(*rows, strict=True)))), sessions[-1][0]

    trends, pairs = Counter(), Counter()
    for minute, items in sessions:
        decays = 0.5 ** ((now - minute) * MINUTE / np.array(HALF_LIVES_MS))
        for at, item in enumerate(items):
            trends[item] += decays[:TRENDS]
            for gap, earlier in enumerate(items[:at][::-1], 1):
                pairs[earlier, item] += decays[[FAST, SLOW] * 2] / [gap**2, gap**2, gap, gap]
                pairs[item, earlier] += decays[[FAST, SLOW] * 2] * [0, 0, BACKWARD / gap, BACKWARD / gap]
    for name in names:
        assert trend(signals, name) == pytest.approx(trends[name], rel=1e-3, abs=1e-9)
    for names, weights in pairs.items():
        assert pair(signals, *names) == pytest.approx(weights, rel=1e-3, abs=1e-9)


def test_a_visitor_counts_once_for_an_item_and_a_cart_tops_it_up():
    types = ["view"] * 50 + ["cart", "cart", "view"]
    signals = learned(*records_of(log_of(["ann"] * 53, ["x"] * 53, types=types)))
    assert trend(signals, "x") == pytest.approx([3] * TRENDS)
    assert not item_of(signals, "x")["confirmed"]


def test_a_crawler_that_laps_its_kept_events_counts_no_more():
    pages = [f"page-{n % 1500}" for n in range(9000)]
    signals = learned(*records_of(log_of(["crawler"] * 9000, pages)))
    assert (signals.state[0]["updates"], trend(signals, "page-7")[SLOW]) == (1000, 1)


def test_one_wrong_clock_ages_nothing():
    minutes = [START + 10**6, *[START] * 4, START + 10**6 + 1, START]
    signals = learned(*records_of(log_of("wabcdwe", ["y", *"xxxx", "z", "x"], minutes)))
    assert trend(signals, "x") == pytest.approx([5] * TRENDS)


def test_what_is_heard_again_in_any_cut_counts_once():
    log = log_of("abcabc", "xxxyyy")
    signals = learned(*records_of(log.slice(0, 4)), *records_of(log), *records_of(log.slice(0, 5)))
    assert copy_tables(signals) == copy_tables(learned(*records_of(log)))


def test_another_installations_records_and_junk_teach_nothing():
    signals = new_signals()
    for value in (*records_of(log_of("a", "x")), b"junk", None):
        learn_record(signals, value, "another layout")
    assert signals.state[0]["updates"] == 0


def test_one_off_items_push_out_each_other_and_not_a_popular_one():
    items = ["hit" if n % 10 == 0 else f"once-{n}" for n in range(5000)]
    signals = learned(*records_of(log_of(range(5000), items, [START] * 5000)), signals=new_signals(slots=64))
    assert trend(signals, "hit")[SLOW] == 500
    assert trend(signals, "once-4999")[SLOW] == 1
    assert signals.leader_refs[SLOW, :2].tolist() == [item_of(signals, "hit")["ref"], 0]


def test_a_snapshot_and_what_follows_it_give_the_same_tables():
    rng = random.Random(2)
    log = log_of(rng.choices(range(50), k=900), rng.choices(range(80), k=900), range(START, START + 900))
    restored = new_signals()
    restore_tables(restored, pack_tables(copy_tables(learned(*records_of(log.slice(0, 500))))))
    assert copy_tables(learned(*records_of(log), signals=restored)) == copy_tables(learned(*records_of(log)))
