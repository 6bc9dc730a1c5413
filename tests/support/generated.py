"""Generated logs, and helpers that train on them and build visitor views from them."""

import numpy as np
import pyarrow as pa

from inference.model.hmm import Hmm
from inference.sources import REASONS
from offline_training.settings import TrainingSettings
from offline_training.train import train
from streams.events import EVENT_SCHEMA
from streams.jit.strings import unpack
from streams.settings import BehaviourSettings
from streams.visitors.behaviour import Behaviour
from streams.visitors.in_memory import MemoryVisitors

MINUTE = 60_000
AISLES = ("audio", "books", "garden", "toys")
AISLE_ITEMS = 15


def log_of(users, items, minutes=None, types=None, values=None, queries=None):
    """Clicks in the order given; one a second, unless `minutes` says when."""
    count = len(users)
    columns = {
        "kind": np.zeros(count, np.uint8),
        "user_id": [str(user) for user in users],
        "item_id": [str(item) for item in items],
        "event_type": ["view"] * count if types is None else types,
        "timestamp": np.arange(count) * 1000 if minutes is None else np.array(minutes, np.int64) * MINUTE,
        "event_id": [""] * count,
        "query": queries or [""] * count,
        "value": np.full(count, np.nan, np.float32) if values is None else np.array(values, np.float32),
        "record": np.arange(count),
        "index": np.zeros(count, np.int32),
    }
    return pa.table(columns, schema=EVENT_SCHEMA)


def shop_log(visitors=600, clicks=8, repeats=True):
    """Visitor v browses aisle v mod 4 alone, whose items are named as in `audio-7`."""
    rng = np.random.default_rng(0)
    rows = [
        (f"visitor-{visitor}", f"{AISLES[visitor % len(AISLES)]}-{item}")
        for visitor in range(visitors)
        for item in rng.choice(AISLE_ITEMS, clicks, replace=repeats)
    ]
    return log_of(*zip(*rows, strict=True))


def trained(log, **settings):
    small = {"hmm_states": 4, "intent_factors": 16, "taste_factors": 8, "training_threads": 1}
    return train(log, TrainingSettings(**small | settings), BehaviourSettings(), progress=False)


def item_names(model):
    return [name.decode() for name in unpack(model.item_ids)]


def random_hmm(rng, states, items):
    def rows(count, size):
        return rng.dirichlet(np.full(size, 2.0), count).astype(np.float32)

    return Hmm(rows(1, states)[0], rows(states, states), rows(states, items).T.copy())


def views_of(log, batch_rows=None):
    visitors = MemoryVisitors(Behaviour(BehaviourSettings()))
    return [visitors.apply(batch).views for batch in log.to_batches(batch_rows)]


def read(ranker, views):
    """Rank, and return each list as (item, score, reason) triples."""
    lists = ranker.rank(views)
    texts = (lists.item_ids.data, views.text, lists.live_text, lists.catalog_text)
    return [
        [
            (bytes(texts[where][start:end]).decode(), float(score), REASONS[reason])
            for (where, start, end), score, reason in zip(names[:size], scores, reasons, strict=False)
        ]
        for names, scores, reasons, size in zip(
            lists.names, lists.scores, lists.reasons, lists.sizes, strict=True
        )
    ]
