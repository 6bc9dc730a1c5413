"""The catalogue in memory: which items may be shown, and which have each category, tag or word."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from inference.catalog.terms import EVERYTHING, item_terms
from inference.catalog.variants import Variants
from streams.catalog_records import CatalogItem
from streams.jit.hash_table import ABSENT, Lookup, enter, find, lookup_of
from streams.jit.kernels import Bytes, Ints, Longs, Record, Records, kernel, step
from streams.jit.strings import keys_of, read_only, texts_of

_PIECE_ITEMS = 10_000  # applied at a time, which bounds the room that is made for them

# An item's terms are `terms[terms_at : terms_at + term_count]`, in the order of `item_terms`.
# Its id is at `text[text_at]`, followed by its record as JSON.
ITEM = np.dtype(
    [
        *((name, np.int64) for name in ("key", "terms_at", "text_at", "partition", "written_ms")),
        *((name, np.int32) for name in ("id_size", "text_size", "term_count", "category_count", "available")),
    ],
    align=True,
)
# `items` have the term, and the `available` ones are in its chain. `group_at` is a place in `groups`.
TERM = np.dtype(
    [
        ("key", np.int64),
        *((name, np.int32) for name in ("newest", "oldest", "items", "available", "group_at")),
    ],
    align=True,
)
USED = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("items", "chains", "terms", "text", "groups", "waste", "only_listed")
        ),
        ("available", np.int64),  # items
        ("everything", np.int64),  # the key of the term that all items have
        ("revision", np.int64),  # `Catalog.revision`
        ("complete", np.int64),  # it lists most of what is clicked; `inference.shortlist.coverage` sets this
    ]
)


class CatalogIndex(NamedTuple):
    """Each term has a doubly linked chain of the available items that have it, newest first.

    Place p of `terms` is the link of item `owners[p]`, between `newer[p]` and `older[p]`.
    """

    used: Records  # USED (1,)
    items: Records  # ITEM
    item_lookup: Lookup
    chains: Records  # TERM
    term_lookup: Lookup
    terms: Longs
    owners: Ints
    older: Ints
    newer: Ints
    groups: Ints  # the chains of the groups that have an available item, in no order
    text: Bytes


class Changes(NamedTuple):
    """Items prepared for `Catalog.apply`. Preparing them is the slow part, and can run on any thread."""

    rows: Records  # ITEM, with places in the two below
    terms: Longs
    text: Bytes


def changes_of(items: Sequence[CatalogItem], written: Sequence[tuple[int, int]] = ()) -> Changes:
    """`written` gives the partition and time of each item's record, if they come from the topic."""
    ids, terms = [item.item_id.encode() for item in items], [item_terms(item) for item in items]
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
def has_term(index: CatalogIndex, item: Record, term: int) -> bool:
    return term in index.terms[item.terms_at : item.terms_at + item.term_count]


@step
def newest_link(index: CatalogIndex, term: int) -> int:
    place = find(index.term_lookup, term)
    return int(index.chains[place].newest) if place != ABSENT else ABSENT


@step
def items_with(index: CatalogIndex, term: int) -> int:
    place = find(index.term_lookup, term)
    return int(index.chains[place].items) if place != ABSENT else 0


@step
def row_at(index: CatalogIndex, link: int) -> int:
    return int(index.owners[link])


@step
def _join(index: CatalogIndex, term: Record, newer: int, older: int) -> None:
    """Make two links of a term's chain neighbours. ABSENT stands for an end of the chain."""
    if newer == ABSENT:
        term.newest = older
    else:
        index.older[newer] = older
    if older == ABSENT:
        term.oldest = newer
    else:
        index.newer[older] = newer


@step
def _link(index: CatalogIndex, item: Record) -> None:
    """Put an item into its terms' chains: at the front, or at the back if newer items are there."""
    used, place = index.used[0], ABSENT
    for link in range(item.terms_at, item.terms_at + item.term_count):
        place = find(index.term_lookup, index.terms[link])
        term = index.chains[place]
        newer = ABSENT if link > term.newest else term.oldest
        older = term.newest if link > term.newest else ABSENT
        _join(index, term, newer, link)
        _join(index, term, link, older)
        term.available += 1
    used.available += 1
    if index.chains[place].available == 1:
        index.chains[place].group_at, index.groups[used.groups] = used.groups, place
        used.groups += 1


@step
def _unlink(index: CatalogIndex, item: Record) -> None:
    used, place = index.used[0], ABSENT
    for link in range(item.terms_at, item.terms_at + item.term_count):
        place = find(index.term_lookup, index.terms[link])
        _join(index, index.chains[place], index.newer[link], index.older[link])
        index.chains[place].available -= 1
    used.available -= 1
    if not index.chains[place].available:
        used.groups -= 1
        at, last = index.chains[place].group_at, index.groups[used.groups]
        index.groups[at], index.chains[last].group_at = last, at


@step
def _set_terms(index: CatalogIndex, row: int, terms: Longs) -> None:
    used, item = index.used[0], index.items[row]
    for old in index.terms[item.terms_at : item.terms_at + item.term_count]:
        index.chains[find(index.term_lookup, old)].items -= 1
    used.waste += 16 * item.term_count
    item.terms_at, item.term_count = used.terms, len(terms)
    for key in terms:
        place = enter(index.term_lookup, key, used.chains)
        term = index.chains[place]
        if place == used.chains:
            term.key, term.newest, term.oldest, term.items, term.available = key, ABSENT, ABSENT, 0, 0
            used.chains += 1
        index.terms[used.terms], index.owners[used.terms] = key, row
        term.items += 1
        used.terms += 1


@kernel
def _upsert(index: CatalogIndex, changes: Changes) -> None:
    used = index.used[0]
    for change in changes.rows:
        row = enter(index.item_lookup, change.key, used.items)
        used.items = max(used.items, row + 1)
        item, terms = index.items[row], changes.terms[change.terms_at : change.terms_at + change.term_count]
        # Producers hash keys differently, so an item's records may lie in several partitions.
        if change.partition != item.partition and change.written_ms < item.written_ms:
            continue
        item.partition, item.written_ms = change.partition, change.written_ms
        same = len(terms) == item.term_count
        for i in range(len(terms) if same else 0):
            same &= terms[i] == index.terms[item.terms_at + i]
        stays = same and item.available and change.available
        if item.available and not stays:
            _unlink(index, item)
        if not same:
            _set_terms(index, row, terms)
        if change.available and not stays:
            _link(index, item)
        if change.text_size > item.text_size:
            used.waste += item.text_size
            item.text_at = used.text
            used.text += change.text_size
        else:
            used.waste += item.text_size - change.text_size
        for i in range(change.text_size):
            index.text[item.text_at + i] = changes.text[change.text_at + i]
        item.key, item.id_size, item.text_size = change.key, change.id_size, change.text_size
        item.available, item.category_count = change.available, change.category_count


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(max(size, 2 * len(array)), array.dtype)
    larger[: len(array)] = array
    return larger


def _empty(only_listed: bool) -> CatalogIndex:
    used, nothing, no_links = np.zeros(1, USED), np.empty(0, np.int64), np.empty(0, np.int32)
    used["only_listed"], used["everything"] = only_listed, keys_of(texts_of([EVERYTHING]))
    return CatalogIndex(
        used=used,
        items=np.zeros(0, ITEM),
        item_lookup=lookup_of(nothing),
        chains=np.zeros(0, TERM),
        term_lookup=lookup_of(nothing),
        terms=nothing,
        owners=no_links,
        older=no_links,
        newer=no_links,
        groups=no_links,
        text=np.empty(0, np.uint8),
    )


class Catalog:
    """Owns the index and grows it. Change it only on the thread that ranks with it."""

    def __init__(self, only_listed: bool = False) -> None:
        self.index = _empty(only_listed)
        self.only_listed = only_listed
        self.variants = Variants()
        self.revision = 0

    def apply(self, changes: Changes) -> None:
        old, used = self.index, self.index.used[0]
        if used["waste"] > (used["text"] + 16 * used["terms"]) // 2 + 2**20:
            self.index = _empty(self.only_listed)
            self.apply(Changes(old.items[: used["items"]], old.terms, read_only(old.text.data, np.uint8)))
        for first in range(0, max(len(changes.rows), 1), _PIECE_ITEMS):
            piece = changes._replace(rows=changes.rows[first : first + _PIECE_ITEMS])
            self._make_room(piece.rows)
            _upsert(self.index, piece)
        self.revision += 1
        self.index.used["revision"] = self.revision

    def _make_room(self, rows: Records) -> None:
        index, used, terms = self.index, self.index.used[0], rows["term_count"].sum()
        grown: dict[str, Any] = {"text": _grown(index.text, used["text"] + rows["text_size"].sum())}
        for name in ("terms", "owners", "older", "newer"):
            grown[name] = _grown(getattr(index, name), used["terms"] + terms)
        grown["groups"] = _grown(index.groups, used["groups"] + len(rows))
        for name, lookup, more in (("items", "item_lookup", len(rows)), ("chains", "term_lookup", terms)):
            if (table := _grown(getattr(index, name), used[name] + more)) is not getattr(index, name):
                grown |= {name: table, lookup: lookup_of(table["key"][: used[name]].copy(), len(table))}
        self.index = index._replace(**grown)

    def _json(self, row: Record) -> bytes:
        return self.index.text[row["text_at"] + row["id_size"] : row["text_at"] + row["text_size"]].tobytes()

    def _record(self, row: Record) -> CatalogItem:
        return msgspec.json.decode(self._json(row), type=CatalogItem)

    def stored(self, item_id: str) -> tuple[bytes, int, int] | None:
        """Return an item's row as JSON, with the partition and time of its record."""
        if not self.index.used[0]["items"]:
            return None
        if (at := find(self.index.item_lookup, keys_of(texts_of([item_id]))[0])) == ABSENT:
            return None
        row = self.index.items[at]
        return self._json(row), int(row["partition"]), int(row["written_ms"])

    def item(self, item_id: str) -> CatalogItem | None:
        return msgspec.json.decode(found[0], type=CatalogItem) if (found := self.stored(item_id)) else None

    def rows(self) -> Iterator[CatalogItem]:
        return map(self._record, self.index.items[: self.index.used[0]["items"]])

    def shows(self, item_id: str) -> bool:
        item = self.item(item_id)
        return item.available if item else not self.only_listed

    @property
    def complete(self) -> bool:
        """Whether it listed most of what is clicked, when the last list was made."""
        return bool(self.index.used[0]["complete"])

    def browse(self, count: int) -> list[CatalogItem]:
        rows = self.index.items[: self.index.used[0]["items"]]
        return [self._record(rows[at]) for at in np.flatnonzero(rows["available"])[:count]]
