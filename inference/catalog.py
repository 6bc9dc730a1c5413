"""The catalogue in memory: which items may be shown, and which have each category, tag or word."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streams.catalog_records import CatalogItem
from streams.kernels import Bytes, Ints, Longs, Record, Records, kernel, step
from streams.lookup import ABSENT, Lookup, enter, find, lookup_of
from streams.texts import keys_of, read_only, texts_of

_PIECE_ITEMS = 10_000
MOST_WORDS = 24  # of a title
_words = re.compile(r"\w+").findall

# An item's terms are `terms[terms_at : terms_at + term_count]`: EVERYTHING, its categories, tags and words.
# Its id is at `text[text_at]`, followed by its record as JSON.
ITEM = np.dtype(
    [
        *((name, np.int64) for name in ("key", "terms_at", "text_at", "partition", "written_ms")),
        *((name, np.int32) for name in ("id_size", "text_size", "term_count", "category_count", "available")),
    ],
    align=True,
)
TERM = np.dtype([("key", np.int64), ("newest", np.int64), ("items", np.int64)])
USED = np.dtype([(name, np.int64) for name in ("items", "chains", "terms", "text", "waste", "only_listed")])


class Shelves(NamedTuple):
    """Place p of `terms` is also a link in its term's chain, newest first: `owners[p]`, then `older[p]`."""

    used: Records  # USED (1,)
    items: Records  # ITEM
    item_lookup: Lookup
    chains: Records  # TERM
    term_lookup: Lookup
    terms: Longs
    owners: Ints
    older: Ints
    text: Bytes


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words_of(text: str) -> list[str]:
    """Return a title's or a query's terms. A final s is dropped, so that most plurals match."""
    words = ["w" + (word.removesuffix("s") if len(word) > 3 else word) for word in _words(_folded(text))]
    return list(dict.fromkeys(words))[:MOST_WORDS]


def category_term(category: str) -> str:
    return "c" + _folded(category.strip())


def _terms_of(item: CatalogItem) -> list[str]:
    tags = ["t" + _folded(tag) for tag in item.tags]
    return ["*", *map(category_term, item.categories), *tags, *words_of(item.title)]


class Changes(NamedTuple):
    """Items ready to be shelved. Making them is the slow part, and needs no catalogue."""

    rows: Records  # ITEM, with places in the two below
    terms: Longs
    text: Bytes


def changes_of(items: Sequence[CatalogItem], written: Sequence[tuple[int, int]] = ()) -> Changes:
    """`written` gives the partition and time of each item's record, if they come from the topic."""
    ids, terms = [item.item_id.encode() for item in items], [_terms_of(item) for item in items]
    text = texts_of([id_ + msgspec.json.encode(item) for id_, item in zip(ids, items, strict=True)])
    rows = np.zeros(len(items), ITEM)
    rows["key"], rows["id_size"] = keys_of(texts_of(ids)), [len(id_) for id_ in ids]
    rows["text_at"], rows["text_size"] = text.offsets[:-1], np.diff(text.offsets)
    rows["term_count"], rows["category_count"] = (
        [len(own) for own in terms],
        [len(i.categories) for i in items],
    )
    rows["terms_at"] = np.cumsum(rows["term_count"]) - rows["term_count"]
    if written:
        rows["partition"], rows["written_ms"] = zip(*written, strict=True)
    rows["available"] = [item.available for item in items]
    return Changes(rows, keys_of(texts_of([term for own in terms for term in own])), text.data)


@step
def has_term(shelves: Shelves, item: Record, term: int) -> bool:
    return term in shelves.terms[item.terms_at : item.terms_at + item.term_count]


@step
def newest_link(shelves: Shelves, term: int) -> int:
    place = find(shelves.term_lookup, term)
    return int(shelves.chains[place].newest) if place != ABSENT else ABSENT


@step
def items_with(shelves: Shelves, term: int) -> int:
    place = find(shelves.term_lookup, term)
    return int(shelves.chains[place].items) if place != ABSENT else 0


@step
def row_at(shelves: Shelves, link: int) -> int:
    """Return the item of a link, or ABSENT if it has been given other terms since."""
    item = shelves.items[shelves.owners[link]]
    return int(shelves.owners[link]) if link >= item.terms_at else ABSENT


@step
def _index(shelves: Shelves, row: int, terms: Longs) -> None:
    used, item = shelves.used[0], shelves.items[row]
    for old in shelves.terms[item.terms_at : item.terms_at + item.term_count]:
        shelves.chains[find(shelves.term_lookup, old)].items -= 1
    used.waste += 16 * item.term_count
    item.terms_at, item.term_count = used.terms, len(terms)
    for key in terms:
        place = enter(shelves.term_lookup, key, used.chains)
        term = shelves.chains[place]
        if place == used.chains:
            term.key, term.newest, term.items = key, ABSENT, 0
            used.chains += 1
        shelves.terms[used.terms], shelves.owners[used.terms], shelves.older[used.terms] = (
            key,
            row,
            term.newest,
        )
        term.newest = used.terms
        term.items += 1
        used.terms += 1


@kernel
def _shelve(shelves: Shelves, changes: Changes) -> None:
    used = shelves.used[0]
    for change in changes.rows:
        row = enter(shelves.item_lookup, change.key, used.items)
        used.items = max(used.items, row + 1)
        item, terms = shelves.items[row], changes.terms[change.terms_at : change.terms_at + change.term_count]
        # Producers hash keys differently, so an item's records may lie in several partitions.
        if change.partition != item.partition and change.written_ms < item.written_ms:
            continue
        item.partition, item.written_ms = change.partition, change.written_ms
        same = len(terms) == item.term_count
        for i in range(len(terms) if same else 0):
            same &= terms[i] == shelves.terms[item.terms_at + i]
        if not same:
            _index(shelves, row, terms)
        if change.text_size > item.text_size:
            used.waste += item.text_size
            item.text_at = used.text
            used.text += change.text_size
        else:
            used.waste += item.text_size - change.text_size
        for i in range(change.text_size):
            shelves.text[item.text_at + i] = changes.text[change.text_at + i]
        item.key, item.id_size, item.text_size = change.key, change.id_size, change.text_size
        item.available, item.category_count = change.available, change.category_count


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(max(size, 2 * len(array)), array.dtype)
    larger[: len(array)] = array
    return larger


def _empty(only_listed: bool) -> Shelves:
    used, nothing = np.zeros(1, USED), np.empty(0, np.int64)
    used["only_listed"] = only_listed
    return Shelves(
        *(used, np.zeros(0, ITEM), lookup_of(nothing), np.zeros(0, TERM), lookup_of(nothing)),
        *(nothing, np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.uint8)),
    )


class Catalog:
    """Changed on the thread that ranks with it."""

    def __init__(self, only_listed: bool = False) -> None:
        self.shelves = _empty(only_listed)
        self.revision = 0

    def apply(self, changes: Changes) -> None:
        old, used = self.shelves, self.shelves.used[0]
        if used["waste"] > (used["text"] + 16 * used["terms"]) // 2 + 2**20:
            self.shelves = _empty(bool(used["only_listed"]))
            self.apply(Changes(old.items[: used["items"]], old.terms, read_only(old.text.data, np.uint8)))
        for first in range(0, max(len(changes.rows), 1), _PIECE_ITEMS):
            piece = changes._replace(rows=changes.rows[first : first + _PIECE_ITEMS])
            self._make_room(piece.rows)
            _shelve(self.shelves, piece)
        self.revision += 1

    def _make_room(self, rows: Records) -> None:
        shelves, used, terms = self.shelves, self.shelves.used[0], rows["term_count"].sum()
        grown: dict[str, Any] = {"text": _grown(shelves.text, used["text"] + rows["text_size"].sum())}
        for name in ("terms", "owners", "older"):
            grown[name] = _grown(getattr(shelves, name), used["terms"] + terms)
        for name, lookup, more in (("items", "item_lookup", len(rows)), ("chains", "term_lookup", terms)):
            if (table := _grown(getattr(shelves, name), used[name] + more)) is not getattr(shelves, name):
                grown |= {name: table, lookup: lookup_of(table["key"][: used[name]].copy(), len(table))}
        self.shelves = shelves._replace(**grown)

    def _record(self, row: Record) -> CatalogItem:
        text = self.shelves.text[row["text_at"] + row["id_size"] : row["text_at"] + row["text_size"]]
        return msgspec.json.decode(text.data, type=CatalogItem)

    def item(self, item_id: str) -> CatalogItem | None:
        row = find(self.shelves.item_lookup, keys_of(texts_of([item_id]))[0])
        return self._record(self.shelves.items[row]) if row != ABSENT else None

    def shows(self, item_id: str) -> bool:
        item = self.item(item_id)
        return item.available if item else not self.shelves.used[0]["only_listed"]

    def browse(self, count: int) -> list[CatalogItem]:
        rows = self.shelves.items[: self.shelves.used[0]["items"]]
        return [self._record(rows[at]) for at in np.flatnonzero(rows["available"])[:count]]
