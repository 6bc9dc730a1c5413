"""Interests in words: each state of the HMM, by its top items and their categories."""

from collections import Counter
from typing import Any

import msgspec

from inference.catalog.index import Catalog
from inference.model.parameters import Model
from inference.shortlist.coverage import LEAST_REGULARS

_ITEMS, _CATEGORIES, _LOOKED_AT = 3, 2, 12


class InterestNames:
    def __init__(self, model: Model | None, catalog: Catalog) -> None:
        self._model = model
        self._catalog = catalog
        self._revision = catalog.revision, catalog.complete
        self._documents: dict[int, bytes] = {}

    def _name(self, model: Model, state: int) -> dict[str, Any]:
        data, offsets = model.item_ids
        top = model.parameters.candidates.state_items[state, :_LOOKED_AT]
        items = [data[offsets[item] : offsets[item + 1]].tobytes().decode() for item in top]
        listed = filter(None, map(self._catalog.item, items))
        categories = Counter(category for item in listed for category in item.categories).most_common(
            _CATEGORIES
        )
        vouched_for = [
            item
            for item, regulars in zip(items, model.parameters.regulars.counts[top], strict=True)
            if not self._catalog.complete or regulars >= LEAST_REGULARS or self._catalog.item(item)
        ]
        return {
            "id": state,
            "items": list(filter(self._catalog.shows, vouched_for))[:_ITEMS],
            "categories": [category for category, count in categories if 2 * count >= categories[0][1]],
        }

    def all(self) -> list[dict[str, Any]]:
        model = self._model
        return (
            [self._name(model, state) for state in range(len(model.parameters.hmm.initial))] if model else []
        )

    def document(self, state: int) -> bytes:
        """Return the JSON of a state, or null for -1."""
        if self._model is None or state < 0:
            return b"null"
        if self._revision != (revision := (self._catalog.revision, self._catalog.complete)):
            self._revision, self._documents = revision, {}
        if state not in self._documents:
            self._documents[state] = msgspec.json.encode(self._name(self._model, state))
        return self._documents[state]
