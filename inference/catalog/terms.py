"""The terms by which items are found. A first letter tells a category, a tag, a word and a group apart."""

import re

import numpy as np

from streams.catalog_records import CatalogItem
from streams.jit.kernels import Longs
from streams.jit.strings import keys_of, texts_of
from streams.signals.searches import folded, query_of, words_of
from streams.visitors.views import Views

EVERYTHING = "*"  # the term that all items have
TITLE_WORDS, QUERY_WORDS = 24, 6  # the most that count
TITLE_TERMS = 128  # a word of Chinese or Japanese has many

# Han, hiragana and katakana, which are written without spaces.
_UNSPACED = re.compile("([\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]+)")


def _pieces(word: str, of_title: bool) -> list[str]:
    """Split unspaced text into overlapping pairs. A title has single characters too, for a search of one."""
    pieces = []
    for number, run in enumerate([word] if word.isascii() else _UNSPACED.split(word)):
        if number % 2:
            pieces += [run[at : at + 2] for at in range(len(run) - 1)]
            pieces += list(run) if of_title or len(run) == 1 else []
        elif run:
            pieces.append(run.removesuffix("s") if len(run) > 3 else run)
    return pieces


def word_terms(text: str, of_title: bool = False) -> list[str]:
    """Return a title's or a query's distinct terms. A final s is dropped, so that most plurals match."""
    words = list(dict.fromkeys(words_of(text)))[:TITLE_WORDS]
    return list(dict.fromkeys("w" + piece for word in words for piece in _pieces(word, of_title)))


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
        *word_terms(item.title, of_title=True)[:TITLE_TERMS],
        "g" + "".join(categories[:1]),
    ]


def query_terms(views: Views) -> Longs:
    """Return the terms (rows, QUERY_WORDS) of the views whose own event is a search of the open session."""
    terms, events = np.zeros((len(views.rows), QUERY_WORDS), np.int64), views.rows["event"]
    for row in np.flatnonzero((views.events["query_size"][events] > 0) & (views.rows["session_events"] > 0)):
        words = word_terms(query_of(views, events[row]))[:QUERY_WORDS]
        terms[row, : len(words)] = keys_of(texts_of(words))
    return terms
