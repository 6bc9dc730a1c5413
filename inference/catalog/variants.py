"""Which product each variant belongs to."""

import logging
from collections import Counter
from typing import TypeVar

import pyarrow as pa

log = logging.getLogger("nextclick")

Events = TypeVar("Events", pa.RecordBatch, pa.Table)


class Variants:
    """Maps a variant's id to its product's. One thread may change it while others read."""

    def __init__(self) -> None:
        self.products: dict[str, str] = {}  # by variant

    def product_of(self, item_id: str) -> str:
        """Return the id of a variant's product, and any other id as it is."""
        return self.products.get(item_id, item_id)

    def log_sizes(self) -> None:
        """Log the largest group, which gives away a `group_id` that names something other than a product."""
        for product, size in Counter(self.products.values()).most_common(1):
            log.info(
                "the catalogue has %d variants; the largest group is %r, with %d",
                *(len(self.products), product, size),
            )

    def to_products(self, events: Events) -> Events:
        """Return the events with each variant's id replaced by its product's."""
        if not self.products:
            return events
        column = events["item_id"]
        coded = (column.combine_chunks() if isinstance(events, pa.Table) else column).dictionary_encode()
        ids = coded.dictionary.to_pylist()
        products = pa.array(list(map(self.products.get, ids, ids)), pa.string()).take(coded.indices)
        at = events.schema.get_field_index("item_id")
        if pa.types.is_dictionary(column.type):  # a compact log
            products = products.dictionary_encode()
        return events.set_column(at, events.schema.field(at), products)
