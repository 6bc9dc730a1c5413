import numpy as np
import pytest

from inference.model.mlp import HIDDEN, Mlp, forward
from inference.ranking.ranker import Ranker, SharedState
from inference.settings import RankingSettings
from inference.sources import CONTEXT_INPUTS, INPUTS
from streams.jit.vectors import product
from tests.support.generated import log_of, read, shop_log, trained, views_of


@pytest.fixture(scope="module")
def shop():
    return trained(shop_log())


def last(clicks, model=None, shared=None, **columns):
    """Return the last list's reasons by item, best first. A click is written `visitor:item`."""
    (views,) = views_of(log_of(*zip(*(click.split(":") for click in clicks.split()), strict=True), **columns))
    return {item: reason for item, _, reason in read(Ranker(model, RankingSettings(), shared), views)[-1]}


def test_an_unknown_item_is_shown_to_others_once_two_visitors_have_clicked_it():
    assert last("ann:new " * 30 + "cy:other") == {}
    assert last("ann:new bob:new cy:other") == {"new": "trending"}


def test_with_no_model_what_came_next_beats_what_is_merely_popular():
    popular = " ".join(f"u{n}:hit" for n in range(8))
    reasons = last(f"ann:a ann:b bob:a bob:b {popular} cy:a")
    assert list(reasons.items()) == [("b", "clicked_next"), ("hit", "trending")]


def test_a_cart_says_more_than_a_view():
    clicks = "ann:a ann:b bob:a bob:b cy:a cy:c di:a di:c ed:a"
    for carted, types in (("b", "vcvcvvvvv"), ("c", "vvvvvcvcv")):
        assert next(iter(last(clicks, types=["cart" if kind == "c" else "view" for kind in types]))) == carted


def test_a_search_leads_where_it_led_others_in_any_word_order_and_case():
    clicks = "ann: ann:tent bob: bob:tent cy: cy:boots di: di:boots x:hit y:hit z:hit ed:"
    queries = ["dome tent", "", "Dome tent", "", "boots", "", "boots", "", "", "", ""]
    assert next(iter(last(clicks, queries=[*queries, " TENT  dome"]).items())) == ("tent", "after_search")
    assert next(iter(last(clicks, queries=[*queries, "boots"]))) == "boots"


def test_an_item_newer_than_the_model_is_shown_and_outlives_a_new_model(shop):
    shared = SharedState()
    rush = " ".join(f"u{n}:toys-1 u{n}:just-in" for n in range(30))
    assert "just-in" in last(f"{rush} ann:toys-1", shop, shared)
    assert "just-in" in last("bob:toys-1", trained(shop_log(visitors=200), hmm_states=7), shared)


def test_a_new_items_embedding_takes_after_those_who_click_it(shop):
    clicks = [
        (f"{aisle}{n}", item)
        for n in range(40)
        for aisle in ("toys", "books")
        for item in (f"{aisle}-{n % 15}", f"new-{aisle}")
    ]
    (views,) = views_of(log_of(*zip(*clicks, strict=True)))
    ranker = Ranker(shop, RankingSettings())
    ranker.learn(views)
    toy, new_toy, book, new_book = ranker.context.online.embeddings[:4]
    for half in (slice(16), slice(16, None)):
        assert new_toy[half] @ toy[half] > new_toy[half] @ book[half]
        assert new_book[half] @ book[half] > new_book[half] @ toy[half]


@pytest.mark.parametrize("width", [1, 31, 32, 33, 100])
def test_a_product_equals_numpys(width):
    rng = np.random.default_rng(width)
    vector, matrix, out = (rng.random(shape, np.float32) for shape in (7, (7, width + 3), width))
    product(out, vector, matrix)
    assert out == pytest.approx(vector @ matrix[:, :width], rel=1e-5)


def test_the_network_equals_its_numpy_twin():
    rng = np.random.default_rng(0)
    shapes = (
        INPUTS,
        (HIDDEN, INPUTS),
        (HIDDEN, CONTEXT_INPUTS),
        HIDDEN,
        (INPUTS, 64),
        CONTEXT_INPUTS,
        (HIDDEN, 64),
        64,
    )
    linear, hidden, by_context, outputs, x, m, units, logits = (
        rng.standard_normal(s, np.float32) for s in shapes
    )
    forward(Mlp(linear, hidden, by_context, outputs, np.ones(1, np.int32)), x, m, units, logits, 40)
    expected = linear @ x + outputs @ np.maximum(hidden @ x + (by_context @ m)[:, None], 0)
    assert logits[:40] == pytest.approx(expected[:40], rel=1e-3, abs=1e-4)
