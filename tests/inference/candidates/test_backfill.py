"""Clicks that are years behind the clock count for less than any of today's, but still fill lists."""

import numpy as np
import pyarrow as pa
import pytest

from inference.ranking.ranker import Ranker
from inference.settings import RankingSettings
from streams.signals.counters import PAIRS, SLOW, new_signals
from tests.inference.shortlist.test_filter import Shop, aisle
from tests.streams.signals.test_counters import learned, pair, records_of, trend
from tests.support.generated import log_of, read, shop_log, trained, views_of

TODAY, IN_2014 = 30_000_000, 23_400_000  # minutes


def visits_at(minute, visits):
    """Each visit is a list of items, by a visitor of its own."""
    clicks = [(f"{minute}-{number}", item) for number, visit in enumerate(visits) for item in visit]
    return log_of(*zip(*clicks, strict=True), [minute] * len(clicks))


def joined(*logs):
    return pa.concat_tables(logs).combine_chunks()


@pytest.mark.parametrize("with_model", [False, True])
def test_a_backfill_takes_neither_trending_places_nor_pairs(with_model):
    model = trained(shop_log()) if with_model else None
    today = visits_at(TODAY, [["door", f"new-{number % 12}"] for number in range(36)])
    backfill = visits_at(IN_2014, [["door", f"old-{number % 20}"] for number in range(10_000)])
    before, after = (Shop(model, log, items=[]) for log in (today, joined(today, backfill)))
    for ask in ({"user_id": "stranger"}, {"item_id": "door"}):
        assert after.items(now_ms=TODAY * 60_000, **ask) == before.items(now_ms=TODAY * 60_000, **ask)


def test_a_backfill_evicts_no_item_or_pair_from_full_tables():
    names = [f"new-{number}" for number in range(63)]
    today = visits_at(TODAY, [["door", name] for name in names[:PAIRS]] + [[name] for name in names[PAIRS:]])
    backfill = visits_at(
        IN_2014, [["door", f"old-{number}"] for number in range(100)] + [["door", names[-1]]]
    )
    signals = learned(*records_of(joined(today, backfill)), signals=new_signals(slots=64))
    assert [trend(signals, name)[SLOW] for name in names] == pytest.approx([1] * 63)
    assert [pair(signals, "door", name)[1] for name in names[:PAIRS]] == pytest.approx([1] * PAIRS)


def test_a_late_click_has_decayed_as_if_it_had_come_in_order():
    today, late = visits_at(TODAY, [["new"]] * 4), visits_at(TODAY - 60, [["late"]] * 4)
    in_order, backfilled = (learned(*records_of(joined(*logs))) for logs in ((late, today), (today, late)))
    assert trend(backfilled, "late") == pytest.approx(trend(in_order, "late"), rel=1e-3)


@pytest.mark.parametrize("test_clicks", [0, 6])
def test_an_old_log_is_answered_by_its_own_pairs_even_after_some_of_todays_clicks(test_clicks):
    old = shop_log(visitors=200)
    old = log_of(old["user_id"].to_pylist(), old["item_id"].to_pylist(), IN_2014 + np.arange(len(old)) // 8)
    log = joined(log_of(range(test_clicks), ["test"] * test_clicks, [TODAY] * test_clicks), old)
    lists = read(Ranker(None, RankingSettings()), *views_of(log))
    for entries, clicked in zip(lists[-100:], old["item_id"].to_pylist()[-100:], strict=True):
        assert len(entries) == 10
        assert {aisle(item) for item, *_ in entries} <= {aisle(clicked), "test"}
    assert len(Shop(None, log, items=[]).items(now_ms=TODAY * 60_000, user_id="stranger")) == 10
