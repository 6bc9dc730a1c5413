"""An id that a complete catalogue does not list is recommended only on the word of regular visitors."""

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from inference.catalog.index import Catalog, changes_of
from inference.ranking.ranker import Ranker, SharedState
from inference.settings import RankingSettings
from offline_training.replay import Replay
from streams.erasure.ledger import entry_of
from streams.settings import BehaviourSettings
from streams.signals.codec import copy_tables, pack_tables, restore_tables
from streams.signals.updates import SIGNAL_UPDATE
from tests.inference.shortlist.test_filter import BOTH_MODES, NAMES, Shop, listed
from tests.streams.signals.test_counters import learned, records_of
from tests.support.generated import log_of, read, shop_log, trained, views_of

ORDINARY = shop_log(visitors=120)
NINE_TENTHS = [listed(name) for number, name in enumerate(NAMES) if number % 12]
REGULARS = [f"visitor-{number}" for number in range(0, 120, 3)]


def in_turn(*logs):
    """Join logs, with one click every 100 ms."""
    log = pa.concat_tables(logs).combine_chunks()
    times = pa.array(1_700_000_000_000 + 100 * np.arange(len(log)))
    return log.set_column(log.schema.get_field_index("timestamp"), log.schema.field("timestamp"), times)


def visits(users, *items, **columns):
    return log_of([user for user in users for _ in items], [*items] * len(users), **columns)


def attack(visitors, *items, **columns):
    return visits([f"bot-{number}" for number in range(visitors)], *items or ["fake"], **columns)


def shown(engine):
    """Return every item in the cold-start list, the regulars' lists and the names of interests."""
    asks = [{"user_id": user} for user in ("stranger", *REGULARS)] + [{"item_id": "toys-1"}]
    lists = [engine.items(k=20, **ask) for ask in asks]
    assert {len(items) for items in lists} == {20}
    lists += [engine.items(k=100), *(interest["items"] for interest in engine.recommender.names.all())]
    return {item for items in lists for item in items}


@pytest.fixture(scope="module")
def shop():
    return trained(in_turn(ORDINARY))


@pytest.mark.parametrize("visitors", [10, 200, 2000])
@pytest.mark.parametrize(
    "path", [["fake"], ["toys-1", "fake"], ["toys-1", "toys-2", "fake", "fake"]], ids=len
)
@pytest.mark.parametrize("with_model", [True, False])
def test_visitors_with_no_history_cannot_promote_an_unlisted_id(shop, with_model, path, visitors):
    log, model = in_turn(ORDINARY, attack(visitors, *path)), shop if with_model else None
    assert "fake" not in shown(Shop(model, log, NINE_TENTHS))
    assert "fake" in shown(Shop(model, log, items=[]))


def test_a_flood_of_many_ids_does_not_pass_for_a_partial_catalogue():
    flood = log_of(range(3000), [f"fake-{number % 1000}" for number in range(3000)])
    assert shown(Shop(None, in_turn(ORDINARY, flood), NINE_TENTHS)) <= set(NAMES)


def test_a_site_without_regulars_is_judged_by_its_distinct_items():
    log = in_turn(shop_log(visitors=300, clicks=2), attack(2000))
    assert "fake" not in shown(Shop(None, log, NINE_TENTHS))


@BOTH_MODES
def test_a_model_that_was_trained_on_the_attack_does_not_recommend_the_id(ranking):
    model = trained(in_turn(ORDINARY, attack(2000, "toys-1", "fake")))
    assert "fake" in shown(Shop(model, items=[], ranking=ranking))
    engine = Shop(model, in_turn(attack(2000, "toys-1", "fake")), NINE_TENTHS, ranking=ranking)
    assert "fake" not in shown(engine)
    assert set(engine.items(k=100)) == set(NAMES)  # regulars vouch for the unlisted twelfth


def test_a_replay_is_protected_and_the_same_at_any_batch_size():
    log, results = in_turn(attack(200), ORDINARY), []
    for batch_rows in (7, 5000):
        (catalog := Catalog()).apply(changes_of(NINE_TENTHS))
        ranker = Replay(None, RankingSettings(), BehaviourSettings(), catalog).ranker
        results.append([entries for views in views_of(log, batch_rows) for entries in read(ranker, views)])
    assert results[0] == results[1]
    assert "fake" not in {item for entries in results[0][-800:] for item, *_ in entries}


def test_a_catalogue_that_arrives_after_the_attack_ends_it():
    engine = Shop(None, in_turn(ORDINARY, attack(200)), items=[])
    assert engine.items(user_id="stranger")[0] == "fake"
    engine.stock(*NINE_TENTHS)
    assert "fake" not in shown(engine)


@pytest.mark.parametrize("stored_format", [1, 2])
def test_a_server_that_learns_from_a_snapshot_and_the_topic_knows_who_vouched(stored_format):
    news = visits(["visitor-119", "visitor-118"], "news")
    records = records_of(in_turn(ORDINARY, attack(200, "toys-1", "fake"), news))
    if stored_format == 1:
        records = list(map(as_format_1, records))
    engine = Shop(None, items=NINE_TENTHS)
    restore_tables(engine.shared.signals, pack_tables(copy_tables(learned(*records))))
    assert {"news", "fake"} & set(engine.items(k=100)) == {"news"}


def as_format_1(record):
    """Its last four bytes of an update were padding, which could hold anything."""
    _, layout, partitions, updates, text = msgspec.msgpack.decode(record)
    rows = np.frombuffer(updates, np.uint8).reshape(-1, 120).copy()
    rows[:, 116:] = 1
    assert SIGNAL_UPDATE.itemsize == 120
    return msgspec.msgpack.encode([1, layout, partitions, rows.tobytes(), text])


def test_breaking_news_appears_with_its_second_regular_reader(shop):
    def shows_news(*logs):
        return "news" in Shop(shop, in_turn(ORDINARY, attack(50, "news"), *logs), NINE_TENTHS).items()

    assert not shows_news(visits(REGULARS[:1], *["news"] * 3, types=["view", "cart", "purchase"]))
    assert shows_news(visits(REGULARS[:2], "news"))


def test_regulars_of_the_training_log_vouch_without_a_stored_state_unless_erased(shop):
    log = in_turn(visits(REGULARS[:2], "news"))
    assert "news" in Shop(shop, log, NINE_TENTHS).items()
    (shared := SharedState()).erasures.read([entry_of(REGULARS[0], 0)])
    updates = Ranker(shop, RankingSettings(), shared).updates_for(*views_of(log)).updates
    assert updates.rows["regular"].tolist() == [False, True]


def test_a_visitor_is_still_shown_their_own_unlisted_item(shop):
    assert "mine" in Shop(shop, in_turn(visits(["ann"], "mine", "toys-1")), NINE_TENTHS).items(user_id="ann")


@pytest.mark.parametrize(
    "items",
    [
        [listed(name, available=False) for name in NAMES[:3]],
        [listed(name, available=name == NAMES[0]) for name in NAMES[:3]],
        [listed(name) for name in NAMES[::2]],
    ],
    ids=["sold-out marks", "one is back in stock", "half of the items"],
)
def test_a_partial_catalogue_holds_no_unlisted_item_back(shop, items):
    assert Shop(shop, in_turn(ORDINARY, attack(200, "new")), items).items()[0] == "new"
