"""The terms by which items are found. A first letter tells a category, a tag, a word and a group apart."""

import numpy as np

from streams.catalog_records import CatalogItem
from streams.jit.kernels import Longs
from streams.jit.strings import keys_of, texts_of
from streams.signals.searches import folded, query_of, words_of
from streams.visitors.views import Views

EVERYTHING = "*"  # the term that all items have
TITLE_WORDS, QUERY_WORDS = 24, 6  # the most that count


def word_terms(text: str) -> list[str]:
    """Return a title's or a query's distinct terms. A final s is dropped, so that most plurals match."""
    return list(dict.fromkeys("w" + (w.removesuffix("s") if len(w) > 3 else w) for w in words_of(text)))


def category_term(category: str) -> str:
    return "c" + folded(category.strip())


def item_terms(item: CatalogItem) -> list[str]:
    """Return EVERYTHING, the item's categories, tags and words, and last the group of its first category."""
    tags = ["t" + folded(tag) for tag in item.tags]
    categories = list(map(category_term, item.categories))
    return [
        EVERYTHING,
        *categories,
        *tags,
        *word_terms(item.title)[:TITLE_WORDS],
        "g" + "".join(categories[:1]),
    ]


def query_terms(views: Views) -> Longs:
    """Return the terms (rows, QUERY_WORDS) of the views whose own event is a search of the open session."""
    terms, events = np.zeros((len(views.rows), QUERY_WORDS), np.int64), views.rows["event"]
    for row in np.flatnonzero((views.events["query_size"][events] > 0) & (views.rows["session_events"] > 0)):
        words = word_terms(query_of(views, events[row]))[:QUERY_WORDS]
        terms[row, : len(words)] = keys_of(texts_of(words))
    return terms
