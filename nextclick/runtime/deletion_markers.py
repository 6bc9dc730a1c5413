"""Markers that keep an item deleted after compaction has dropped its tombstone.

A marker lies in its tombstone's partition of the catalogue topic, under a key of its own. So it never
replaces a record of the item, not even one that is added while the marker is being written.
"""

from collections import defaultdict
from collections.abc import Mapping

import msgspec
import numpy as np

from inference.catalog.index import Catalog, Changes
from streams.jit.hash_table import ABSENT, find
from streams.transport.kafka.batching import Message

KEY_PREFIX = b"nextclick-deleted:"
_FORMAT = 1

Deletions = dict[tuple[int, str], int]  # the time of each tombstone, by its partition and item


class Marker(msgspec.Struct):
    """A marker's value. It shares no field with a catalogue record, so no reader mistakes it for one."""

    format: int
    deleted_item: str
    deleted_ms: int


def read_marker(value: bytes) -> Marker:
    """Decode a marker, or raise ValueError."""
    if (marker := msgspec.json.decode(value, type=Marker)).format > _FORMAT:
        raise ValueError(f"the deletion marker is of format {marker.format}; upgrade nextclick")
    return marker


def marker_messages(deletions: Deletions) -> Mapping[int, list[Message]]:
    messages: dict[int, list[Message]] = defaultdict(list)
    for (partition, item_id), deleted_ms in deletions.items():
        value = msgspec.json.encode(Marker(_FORMAT, item_id, deleted_ms))
        messages[partition].append((KEY_PREFIX + item_id.encode(), value, []))
    return messages


def apply_markers(catalog: Catalog, markers: Changes) -> None:
    """Delete the items that have no record, or only one from before their tombstone.

    Compaction drops a tombstone only after the earlier records of its partition. So an available record from
    that partition came after it, whatever its time says.
    """
    index, keep = catalog.index, np.ones(len(markers.rows), np.bool_)
    for number, marker in enumerate(markers.rows):
        if (row := find(index.item_lookup, marker["key"])) != ABSENT:
            item = index.items[row]
            added_again = item["available"] and item["partition"] == marker["partition"]
            keep[number] = item["written_ms"] < marker["written_ms"] and not added_again
    catalog.apply(markers._replace(rows=markers.rows[keep]))
