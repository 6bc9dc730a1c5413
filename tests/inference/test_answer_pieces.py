"""A batch's lists are made in pieces of bounded size."""

import json

import numpy as np

from inference.catalog.index import changes_of
from inference.ranking.ranker import SharedState
from inference.recommender import PIECE_BYTES, Recommender
from inference.settings import RankingSettings
from streams.catalog_records import CatalogItem
from streams.erasure.ledger import Erasures
from streams.events import make_batch
from streams.positions import SourcePartition
from streams.repartition.batch import gather
from streams.repartition.codec import packed_by_visitor
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour


def pieces(item_ids, clicks, top_k):
    """Yield the pieces of lists for one batch of clicks."""
    rows = np.arange(clicks)
    batch = make_batch(
        clicks,
        user_id=[f"u{row // 5}" for row in rows],
        item_id=[item_ids[row * 7 % len(item_ids)] for row in rows],
        event_type=["view"] * clicks,
        timestamp=1_700_000_000_000 + rows,
        record=rows,
    )
    records = packed_by_visitor(
        batch, rows, np.zeros(clicks, np.int32), [SourcePartition("clicks", "id", 0)], 1
    )[0]
    arrivals = gather([(enumerate(records), {})], Erasures())
    states = [b""] * len(arrivals.visitors.ids)
    views = Behaviour(BehaviourSettings()).apply(arrivals.batch, arrivals.visitors, states).views
    (shared := SharedState()).catalog.apply(changes_of([CatalogItem(item_id) for item_id in item_ids]))
    recommender, first = Recommender(None, RankingSettings(top_k=top_k), shared), 0
    while first < clicks:
        yield (lists := recommender.answer(views, arrivals, np.zeros(1, np.int32), first).lists)
        first += len(lists)


def test_long_lists_come_in_pieces_with_each_event_once():
    urls = [f"https://shop.example/{'path/' * 40}{number}" for number in range(300)]
    sizes, offsets = [], []
    for lists in pieces(urls, clicks=1000, top_k=200):
        sizes.append(sum(map(len, lists)))
        offsets += [json.loads(document)["source"]["offset"] for document in lists]
    assert sum(sizes) > 3 * PIECE_BYTES
    assert max(sizes) < 1.5 * PIECE_BYTES
    assert offsets == list(range(1000))


def test_a_full_fetch_of_ordinary_lists_is_one_piece():
    (lists,) = pieces([f"sku-{number}" for number in range(300)], clicks=10_000, top_k=10)
    assert len(lists) == 10_000
