"""What is asked of a list. On the topic it is the settings; a request may ask for more."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from inference.catalog import category_term, words_of
from inference.settings import RankingSettings
from streams.kernels import Longs, Records
from streams.texts import keys_of, texts_of
from streams.views import Views

QUERY_WORDS = 6


class Ask(msgspec.Struct, kw_only=True):
    """None stands for the setting."""

    user_id: str = ""
    k: int | None = None
    category: str = ""
    exclude: Sequence[str] = ()
    repeats: Literal["allow", "no_purchased", "no_seen"] | None = None
    diversity: float | None = None
    item_id: str = ""  # on screen
    interests: Sequence[str] = ()  # categories to put first


# `keys[first]` is the category or NO_KEY; then come `excluded` items' keys, then `interests` categories'.
ASK = np.dtype(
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


class Asks(NamedTuple):
    rows: Records  # ASK: one for each view, or one for all
    keys: Longs
    purchases: Longs  # keys of the event types that are purchases


def asks_of(asks: Sequence[Ask], settings: RankingSettings) -> Asks:
    rows = []
    texts: list[str] = []
    for ask in asks:
        no_seen = ask.repeats == "no_seen" if ask.repeats else settings.exclude_seen
        no_purchased = ask.repeats == "no_purchased" if ask.repeats else settings.exclude_purchased
        diversity = settings.diversity if ask.diversity is None else ask.diversity
        cap = 0 if ask.category else settings.category_cap
        places = (ask.k or settings.top_k, len(texts), len(ask.exclude), len(ask.interests), cap)
        rows.append((*places, diversity, settings.popularity_damping, no_seen, no_purchased))
        texts += [
            ask.category and category_term(ask.category),
            *ask.exclude,
            *map(category_term, ask.interests),
        ]
    keys = keys_of(texts_of([*texts, *settings.purchase_events]))
    return Asks(np.array(rows, ASK), keys[: len(texts)], keys[len(texts) :])


def query_terms(views: Views) -> Longs:
    """Return the words (rows, QUERY_WORDS) of the views whose own event is a search of the open session."""
    terms, events = np.zeros((len(views.rows), QUERY_WORDS), np.int64), views.rows["event"]
    for row in np.flatnonzero((views.events["query_size"][events] > 0) & (views.rows["session_events"] > 0)):
        event = views.events[events[row]]
        words = words_of(views.text[event["query_at"] :][: event["query_size"]].tobytes().decode())[
            :QUERY_WORDS
        ]
        terms[row, : len(words)] = keys_of(texts_of(words))
    return terms
