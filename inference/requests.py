"""A request for a list. A click on the topic is a request with every option left to the settings."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from inference.catalog.terms import category_term
from inference.settings import RankingSettings
from streams.jit.kernels import Longs, Record, Records, step
from streams.jit.strings import keys_of, texts_of
from streams.roles import Role

_PURCHASE = int(Role.PURCHASE)


class ListRequest(msgspec.Struct, kw_only=True):
    """An option that is None takes its value from the settings."""

    user_id: str = ""
    k: int | None = None
    category: str = ""
    exclude: Sequence[str] = ()
    repeats: Literal["allow", "no_purchased", "no_seen"] | None = None
    diversity: float | None = None
    item_id: str = ""  # on screen
    interests: Sequence[str] = ()  # categories to put first


# `keys[first]` is the category or NO_KEY; then come `excluded` items' keys, then `interests` categories'.
REQUEST = np.dtype(
    [
        *((name, np.int64) for name in ("k", "first", "excluded", "interests", "category_cap")),
        *(
            ("diversity", np.float32),
            ("damping", np.float32),
            ("no_seen", np.bool_),
            ("no_purchased", np.bool_),
        ),
    ],
    align=True,
)


class RequestBatch(NamedTuple):
    rows: Records  # REQUEST: one for each view, or one for all
    keys: Longs
    purchases: Longs  # keys of the event types that are purchases; empty to go by their role


@step
def is_purchase(requests: RequestBatch, event: Record) -> bool:
    return bool(event.type in requests.purchases if len(requests.purchases) else event.role == _PURCHASE)


def request_batch_of(requests: Sequence[ListRequest], settings: RankingSettings) -> RequestBatch:
    rows = []
    texts: list[str] = []
    for request in requests:
        no_seen = request.repeats == "no_seen" if request.repeats else settings.exclude_seen
        no_purchased = request.repeats == "no_purchased" if request.repeats else settings.exclude_purchased
        diversity = settings.diversity if request.diversity is None else request.diversity
        cap = 0 if request.category else settings.category_cap
        places = (request.k or settings.top_k, len(texts), len(request.exclude), len(request.interests), cap)
        rows.append((*places, diversity, settings.popularity_damping, no_seen, no_purchased))
        texts += [
            request.category and category_term(request.category),
            *request.exclude,
            *map(category_term, request.interests),
        ]
    keys = keys_of(texts_of([*texts, *settings.purchase_events]))
    return RequestBatch(np.array(rows, REQUEST), keys[: len(texts)], keys[len(texts) :])
