import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import typeof

from inference.catalog.index import Catalog, changes_of
from inference.model.parameters import blank_model
from inference.model.store import ModelStore
from inference.ranking.ranker import Ranker, SharedState
from inference.recommender import Recommender
from inference.requests import ListRequest
from inference.settings import RankingSettings
from streams.catalog_records import CatalogItem
from streams.erasure.ledger import entry_of
from streams.events import make_batch
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour
from streams.visitors.in_memory import MemoryVisitors
from tests.support.generated import (
    AISLE_ITEMS,
    AISLES,
    MINUTE,
    log_of,
    read,
    shop_log,
    trained,
    views_of,
)

NAMES = [f"{aisle}-{number}" for aisle in AISLES for number in range(AISLE_ITEMS)]
BOTH_MODES = pytest.mark.parametrize("ranking", ["fitted", "hmm_mf"])


@pytest.fixture(scope="module")
def shop():
    return trained(shop_log())


def aisle(item):
    return item.partition("-")[0]


def listed(name, **fields):
    return CatalogItem(name, **{"categories": [aisle(name)], "title": f"A thing for {aisle(name)}"} | fields)


class Shop:
    """An engine that has seen some clicks, and answers requests."""

    def __init__(self, model, log=None, items=None, **ranking):
        self.behaviour = Behaviour(BehaviourSettings())
        self.visitors = MemoryVisitors(self.behaviour)
        self.shared = SharedState(catalog=Catalog(ranking.get("only_listed", False)))
        self.stock(*(map(listed, NAMES) if items is None else items))
        self.recommender = Recommender(model, RankingSettings(**ranking), self.shared)
        ranker = Ranker(model, RankingSettings(**ranking), self.shared)
        for batch in log.to_batches() if log else ():
            self.on_topic = read(ranker, self.visitors.apply(batch).views)[-1]

    def stock(self, *items):
        self.shared.catalog.apply(changes_of(items))

    def ask(self, now_ms=0, **fields):
        ask = ListRequest(**fields)
        columns = {"user_id": [ask.user_id], "item_id": [ask.item_id], "event_type": ["view"], "record": [-1]}
        batch = make_batch(1, timestamp=[now_ms], **columns)
        cutoffs = self.shared.erasures.cutoffs_of(batch["user_id"])
        views = self.behaviour.views_of_requests(batch, [self.visitors.states.get(ask.user_id, b"")], cutoffs)
        return json.loads(self.recommender.respond(batch, views, [ask], degraded=False)[0])

    def items(self, **fields):
        return [item["item_id"] for item in self.ask(**fields)["items"]]


def test_a_request_right_after_a_click_gets_the_topics_list(shop):
    engine = Shop(shop, log_of(["ann"] * 3, ["toys-1", "books-2", "toys-3"]), ranking="hmm_mf")
    assert engine.items(user_id="ann") == [item for item, *_ in engine.on_topic]


@BOTH_MODES
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6))
def test_every_rule_holds_and_the_list_is_as_full_as_they_allow(shop, ranking, seed):
    rng = random.Random(seed)
    stock = {
        name: rng.random() < rng.choice([0.2, 0.9]) for name in rng.sample([*NAMES, "toys-new", "odd-1"], 45)
    }
    seen, types = rng.sample(NAMES, 6), rng.choices(["view", "purchase"], k=6)
    rules = {"only_listed": rng.random() < 0.5, "category_cap": rng.choice([0, 1, 3]), "ranking": ranking}
    items = [listed(name, available=available) for name, available in stock.items()]
    engine = Shop(
        shop, log_of(["ann"] * 6, seen, types=types), items, popularity_damping=rng.random(), **rules
    )
    ask = {
        "k": rng.choice([1, 10, 70]),
        "category": rng.choice(["", "", "Toys"]),
        "exclude": rng.sample(NAMES, 5),
    }
    ask |= {"repeats": rng.choice(["allow", "no_purchased", "no_seen"]), "diversity": rng.choice([0, 0.7])}

    bought = [item for item, kind in zip(seen, types, strict=True) if kind == "purchase"]
    barred = {
        seen[-1],
        *ask["exclude"],
        *{"allow": [], "no_purchased": bought, "no_seen": seen}[ask["repeats"]],
    }
    allowed = {name for name in {*NAMES, *stock} - barred if stock.get(name, not rules["only_listed"])}
    allowed = {name for name in allowed if not ask["category"] or (name in stock and aisle(name) == "toys")}
    cap = 999 if ask["category"] else rules["category_cap"] or 999
    groups = Counter(aisle(name) if name in stock else name for name in allowed)

    answer = engine.ask(user_id="ann", **ask)["items"]
    shown, scores = [item["item_id"] for item in answer], [item["score"] for item in answer]
    assert set(shown) <= allowed
    assert len(set(shown)) == len(shown) == min(ask["k"], sum(min(count, cap) for count in groups.values()))
    assert max(Counter(aisle(name) for name in shown if name in stock).values(), default=0) <= cap
    assert scores == sorted(scores, reverse=True)
    assert all(0 <= score <= 1 for score in scores)


def test_an_unknown_visitor_gets_a_cold_list_that_chosen_categories_steer(shop):
    engine = Shop(shop)
    answer = engine.ask(user_id="stranger")
    assert (len(answer["items"]), answer["window"], answer["interest"]) == (10, {}, None)
    assert answer["session"] == {"id": None, "events": 0}
    assert {item["reason"] for item in answer["items"]} == {"popular"}
    rush = Shop(shop, log_of(range(9), ["toys-7"] * 9)).ask(user_id="stranger")["items"][0]
    assert (rush["item_id"], rush["reason"]) == ("toys-7", "trending")
    steered = engine.ask(user_id="stranger", interests=["garden", "books"])["items"]
    assert {(aisle(item["item_id"]), item["reason"]) for item in steered} <= {
        (name, "chosen_category") for name in ("garden", "books")
    }


def test_the_item_on_screen_counts_once_whether_or_not_its_click_has_landed(shop):
    engine = Shop(shop, log_of(["ann"], ["toys-1"]))
    assert [engine.ask(user_id="ann", item_id=item)["window"]["view"] for item in ("toys-1", "books-1")] == [
        1,
        2,
    ]
    assert {aisle(item) for item in engine.items(item_id="books-1")} == {"books"}


def test_window_and_session_are_judged_by_the_clock(shop):
    # minute  0 ...... 10 ...... 20 ...... 26 ...... 41
    #         click    click     one left  empty     over
    engine = Shop(shop, log_of(["ann"] * 2, ["toys-1", "toys-2"], minutes=[0, 10]))
    answers = [engine.ask(minute * MINUTE, user_id="ann") for minute in (20, 26, 41)]
    assert [(a["window"], a["session"]["events"]) for a in answers] == [({"view": 1}, 2), ({}, 2), ({}, 0)]
    assert [len(answer["items"]) for answer in answers] == [10] * 3


@BOTH_MODES
def test_a_new_product_gets_a_start_beside_its_like(shop, ranking):
    engine = Shop(shop, ranking=ranking)
    engine.stock(listed("toys-new"))
    assert engine.ask(item_id="toys-1")["items"][4] | {"score": 0} == {
        **{"item_id": "toys-new", "score": 0, "reason": "new_similar", "because": "toys-1"}
    }
    assert "toys-new" not in engine.items(item_id="books-1")


def test_search_terms_match_titles(shop):
    items = [
        listed("toys-1", title="Rote Lokomotive"),
        listed("fresh-1", title="Große rote Äpfel"),
        listed("toys-2"),
    ]
    engine = Shop(shop, log_of(["ann"], [""], queries=["ÄPFEL, rote"]), items)
    assert [(item, reason) for item, _, reason in engine.on_topic[:1]] == [("fresh-1", "title_match")]


def test_damping_and_diversity_do_what_they_say(shop):
    log = log_of([*range(40), "ann"], ["toys-7"] * 40 + ["toys-1"])
    assert Shop(shop, log).items(user_id="ann").index("toys-7") < Shop(shop, log, popularity_damping=1).items(
        user_id="ann", k=50
    ).index("toys-7")
    assert [
        len({aisle(item) for item in Shop(shop).items(item_id="toys-1", diversity=d)}) > 1 for d in (0, 1)
    ] == [False, True]


def test_the_item_behind_a_reason_is_the_one_that_led_there():
    clicks = [
        (f"{first}{n}", item) for first, then in ("ab", "xy") for n in range(5) for item in (first, then)
    ]
    engine = Shop(None, log_of(*zip(*clicks, ("ann", "a"), ("ann", "x"), strict=True)), items=[])
    reasons = {
        item["item_id"]: (item["reason"], item.get("because")) for item in engine.ask(user_id="ann")["items"]
    }
    assert reasons["y"] == ("clicked_next", "x")
    assert reasons["b"] == ("seen_together", "a")


def test_the_interest_is_named_by_its_categories_and_by_items_that_can_be_shown(shop):
    engine = Shop(shop, log_of(["ann"] * 3, ["garden-1", "garden-2", "garden-3"]))
    interest = engine.ask(user_id="ann")["interest"]
    assert (interest["categories"], {aisle(item) for item in interest["items"]}) == (["garden"], {"garden"})
    engine.stock(listed(interest["items"][0], available=False))
    assert engine.ask(user_id="ann")["interest"]["items"][:2] == interest["items"][1:]


def test_an_erased_visitor_is_a_stranger_to_the_model_and_to_requests(shop):
    engine = Shop(shop, log_of(["visitor-1"], ["books-1"]), ranking="hmm_mf")
    fresh = Shop(shop, ranking="hmm_mf")
    stranger = fresh.ask(user_id="stranger")["items"]
    assert fresh.ask(user_id="visitor-1")["items"] != stranger
    engine.shared.erasures.read([entry_of("visitor-1", MINUTE)])
    assert engine.ask(user_id="visitor-1")["items"] == stranger


def test_with_an_empty_catalogue_lists_are_as_with_none(shop):
    log = shop_log(visitors=30)
    assert Shop(shop, log, items=[]).on_topic == read(Ranker(shop, RankingSettings()), *views_of(log))[-1]


def test_endless_edits_leave_the_catalogue_right_and_small():
    catalog, rng = Catalog(), np.random.default_rng(0)
    for _ in range(300):
        items = [listed(name, title=" ".join(map(str, rng.integers(10**9, size=9)))) for name in NAMES]
        catalog.apply(changes_of(items))
    assert catalog.browse(100) == items
    assert sum(array.nbytes for array in catalog.index) < 40_000_000
    assert catalog.index.used["terms"] < 150_000


def test_an_older_record_from_another_partition_does_not_bring_an_item_back():
    catalog = Catalog()
    catalog.apply(changes_of([listed("a", available=False), listed("a")], [(1, 2000), (0, 1000)]))
    assert not catalog.shows("a")
    catalog.apply(changes_of([listed("a")], [(1, 1500)]))
    assert catalog.shows("a")


def test_a_stored_model_runs_on_the_kernels_that_were_compiled_without_one(shop, tmp_path):
    store = ModelStore(str(tmp_path))
    store.add(shop)
    blank, loaded = blank_model(), store.load(shop.version)
    assert typeof((blank.parameters, blank.item_ids)) == typeof((loaded.parameters, loaded.item_ids))


def test_junk_in_the_ledger_hides_no_erasure():
    erasures = SharedState().erasures
    erasures.read([(b"junk", None), (b"00", b"{}"), entry_of("ann", 5), (None, b"[")])
    assert erasures.cutoffs_of(pa.array(["ann", "bob"])).tolist() == [5, -1]
