"""Patches in the catalogue topic.

Each patched field has a key of its own. So compaction keeps the item's record and the latest value of each
field, and two servers that patch one item cannot undo each other's work. A later record of the item
overrides the patches before it.
"""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from streams.catalog_records import Attribute, CatalogItem, Patch, checked_id
from streams.jit.strings import texts_of
from streams.partitioner import partitions_of
from streams.transport.kafka.batching import Message
from streams.transport.kafka.producer import Producer

PATCH_PREFIX = b"nextclick-patch:"
_FORMAT = 1
_FIELDS = ("available", "title", "categories", "tags", "group_id")


def read_patch(value: bytes) -> Patch:
    """Decode a patch, or raise ValueError."""
    if (patch := msgspec.json.decode(value, type=Patch)).format > _FORMAT:
        raise ValueError(f"the patch is of format {patch.format}; upgrade nextclick")
    item_id = checked_id(patch.patched_item)
    if patch.is_attribute:
        msgspec.convert(patch.value, Attribute | None)
    elif patch.field in _FIELDS:
        msgspec.convert({"item_id": item_id, patch.field: patch.value}, CatalogItem)
    else:
        raise ValueError("the patch names no field of an item")
    return patch


async def send_patches(topic: str, patches: Sequence[Patch], producer: Producer) -> None:
    """Write each patch to the partition of its item's record."""
    if not patches:
        return
    ids = texts_of([patch.patched_item for patch in patches])
    partitions = partitions_of(ids, await producer.partitions(topic)).tolist()
    messages: dict[int, list[Message]] = defaultdict(list)
    for patch, partition in zip(patches, partitions, strict=True):
        key = f"{'attributes.' * patch.is_attribute}{patch.field}:{patch.patched_item}"
        messages[partition].append((PATCH_PREFIX + key.encode(), msgspec.json.encode(patch), []))
    await producer.send(topic, messages)
