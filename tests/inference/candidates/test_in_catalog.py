"""A list is short only if too few items are eligible."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from inference.model.parameters import blank_model
from streams.catalog_records import CatalogItem
from streams.jit.strings import texts_of
from tests.inference.shortlist.test_filter import BOTH_MODES, Shop, aisle, listed
from tests.support.generated import log_of, read, views_of

MANY = [f"dept{number // 2600}-{number}" for number in range(26_000)]


def deleted(names):
    return [CatalogItem(name, available=False) for name in names]


def popularity_model(names):
    """Return a model that knows only that `names` are popular in this order."""
    blank, count = blank_model(), len(names)
    groups = {
        name: type(group)(*(np.ones((count, *a.shape[1:]), a.dtype) if not len(a) else a for a in group))
        for name, group in blank.parameters._asdict().items()
        if name in ("hmm", "intent", "taste", "candidates", "regulars")
    }
    groups["candidates"] = groups["candidates"]._replace(
        popular=np.arange(count, dtype=np.int32),
        popularity=np.linspace(2 / count, 1e-9, count, dtype=np.float32),
    )
    groups["regulars"].counts[:] = 2
    return replace(blank, item_ids=texts_of(names), parameters=blank.parameters._replace(**groups))


def clicked_twice(names):
    return log_of(
        [f"{name}/{turn}" for name in names for turn in "ab"], [name for name in names for _ in "ab"]
    )


@pytest.fixture(scope="module")
def model():
    return popularity_model(MANY)


@pytest.mark.parametrize("gone", [MANY[:21_000], MANY[5000:]], ids=["oldest", "newest"])
def test_deleted_items_do_not_hide_the_rest_of_the_catalogue(gone):
    engine = Shop(None, items=map(listed, MANY))
    engine.stock(*deleted(gone))
    assert len(set(engine.items()) - set(gone)) == 10


@BOTH_MODES
def test_the_most_popular_of_the_remaining_items_fill_the_list_until_the_others_are_back(model, ranking):
    engine = Shop(model, items=deleted(MANY[:21_000]), ranking=ranking)
    assert engine.items() == MANY[21_000:21_010]
    engine.stock(*map(listed, MANY[500:505]))
    assert engine.items() == MANY[500:505] + MANY[21_000:21_005]


@pytest.mark.parametrize("with_model", [False, True])
def test_a_category_cap_reaches_every_department_of_a_sorted_catalogue(model, with_model):
    engine = Shop(model if with_model else None, items=map(listed, MANY), category_cap=2)
    assert sorted(Counter(map(aisle, engine.items())).values()) == [2] * 5
    assert sorted(Counter(map(aisle, engine.items(k=200))).values()) == [2] * 10


def test_unlisted_items_fill_what_a_category_cap_leaves(model):
    items = Shop(model, items=map(listed, MANY[:2600]), category_cap=2).items()
    assert items == MANY[:2] + MANY[2600:2608]


def test_a_category_is_filled_past_its_sold_out_items_and_a_small_one_by_popularity(model):
    items = [listed(name, categories=["all"], available=number < 3000) for number, name in enumerate(MANY)]
    assert len(Shop(None, items=items).items(category="all")) == 10
    engine = Shop(model, items=map(listed, MANY))
    engine.stock(*(listed(name, categories=["rare"]) for name in MANY[-100:]))
    assert engine.items(category="rare") == MANY[-100:-90]


def test_live_items_beyond_the_trending_ones_fill_a_list_with_many_exclusions():
    engine = Shop(None, clicked_twice(MANY[:700]), items=[])
    assert set(engine.items(k=200, exclude=MANY[200:700])) == set(MANY[:200])
    engine.stock(*deleted(MANY[5:200]))
    read(engine.recommender._ranker, *views_of(clicked_twice(["just-in"])))
    assert set(engine.items(exclude=MANY[200:700])) == {*MANY[:5], "just-in"}


@pytest.mark.parametrize("cap", [0, 2])
def test_lists_follow_any_sequence_of_catalogue_changes(cap):
    rng, stock = random.Random(cap), {}
    engine = Shop(None, items=[], category_cap=cap)
    for _ in range(300):
        changes = [
            CatalogItem(
                str(rng.randrange(40)), rng.random() < 0.4, "", rng.sample("abcdefg", rng.randrange(3))
            )
            for _ in range(3)
        ]
        changes.append(replace_stock(rng.choice([*stock.values(), *changes])))
        engine.stock(*changes)
        stock |= {item.item_id: item for item in changes}
        available = [item for item in stock.values() if item.available]
        groups = Counter(item.categories[0] if item.categories else item.item_id for item in available)
        items = engine.items(k=50)
        assert set(items) <= {item.item_id for item in available}
        assert len(items) == sum(min(count, cap or count) for count in groups.values())
        assert set(engine.items(k=50, category="a")) == {i.item_id for i in available if "a" in i.categories}


def replace_stock(item):
    return CatalogItem(item.item_id, not item.available, item.title, item.categories)
