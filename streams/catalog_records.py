"""A catalogue item, and a change to some of its fields. `streams.catalog` reads both from records."""

from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import Meta

from streams.clicks.columns import id_text, text_problem
from streams.events import MAX_ID_BYTES

MAX_TITLE, MAX_LABEL, MAX_LABELS = 1000, 200, 50  # characters, characters, and categories or tags
HAS_VARIANTS = "has_variants"  # an attribute: if true, the availability only sums up the variants'

Labels = Annotated[list[Annotated[str, Meta(max_length=MAX_LABEL)]], Meta(max_length=MAX_LABELS)]
Scalar: TypeAlias = bool | int | float | str
Attribute: TypeAlias = Scalar | list[Scalar]


class CatalogItem(msgspec.Struct, gc=False):
    item_id: Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
    available: bool = True
    title: Annotated[str, Meta(max_length=MAX_TITLE)] = ""
    categories: Labels = []
    tags: Labels = []
    group_id: str = ""  # the product of which the item is a variant
    attributes: dict[str, Attribute] = {}


class Patch(msgspec.Struct, gc=False):
    """A new value for one field or attribute. It shares no key with an item, so no reader confuses them."""

    patched_item: str
    field: str
    value: Any  # None removes an attribute
    is_attribute: bool = False
    format: int = 1


def checked_id(value: object, field: str = "item_id") -> str:
    """Return an id as text, or raise ValueError."""
    text = id_text(value)
    if isinstance(text, ValueError):
        raise ValueError(f"{field} {text}")
    if cause := text_problem(text, MAX_ID_BYTES) if text.strip() else "is missing":
        raise ValueError(f"{field} {cause}")
    return text
