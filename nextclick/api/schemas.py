"""Schemas of queries, bodies and responses. They validate queries, and make up the OpenAPI document."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from inference.settings import MAX_EXCLUDED, MAX_INTERESTS, MAX_TOP_K
from streams.events import MAX_ID_BYTES

MAX_ENTRIES = 10_000  # of an array in a body

Text = Annotated[str, Meta(max_length=MAX_ID_BYTES)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES)]
UserId = Annotated[Id, Meta(description="The visitor.")]


class Query(Struct, kw_only=True, forbid_unknown_fields=True):
    """The parameters of a route. A field that holds a tuple is given once for each of its values."""


class VisitorQuery(Query, kw_only=True):
    user_id: UserId


class ItemQuery(Query, kw_only=True):
    item_id: Annotated[Id, Meta(description="The item.")]


class ListQuery(Query, kw_only=True):
    k: Annotated[int, Meta(ge=1, le=MAX_TOP_K, description="Items in the list.")] | None = None
    category: Annotated[Text, Meta(description="List only items of this category.")] = ""
    exclude: Annotated[
        tuple[Text, ...], Meta(max_length=MAX_EXCLUDED, description="Items to leave out.")
    ] = ()
    diversity: Annotated[float, Meta(ge=0, le=1, description="Higher gives a more varied list.")] | None = (
        None
    )


class RecommendationsQuery(ListQuery, kw_only=True):
    user_id: UserId
    item_id: Annotated[Text, Meta(description="The item on screen, whose click may be in flight.")] = ""
    repeats: (
        Annotated[
            Literal["allow", "no_purchased", "no_seen"],
            Meta(description="Which of the visitor's own items may be listed again."),
        ]
        | None
    ) = None
    interests: Annotated[
        tuple[Text, ...], Meta(max_length=MAX_INTERESTS, description="Categories that steer a cold start.")
    ] = ()


class SimilarQuery(ListQuery, kw_only=True):
    item_id: Annotated[Id, Meta(description="The item to find others like.")]


class Click(Struct):
    """A click in its usual form. It is read as a record of the click topic is, by the same settings."""

    user_id: Id | int | UnsetType = UNSET
    anonymous_id: Id | int | UnsetType = UNSET
    item_id: Id | int | UnsetType = UNSET
    event_type: str = "view"
    timestamp: Annotated[str | float, Meta(description="ISO 8601 or an epoch number.")] | UnsetType = UNSET
    event_id: Id | int | UnsetType = UNSET
    query: str | UnsetType = UNSET
    value: float | UnsetType = UNSET


class CatalogRecord(Struct):
    """An item in its usual form. It is read as on the catalogue topic, and other keys are its attributes."""

    item_id: Id | int
    available: Annotated[bool | float | str, Meta(description="True or false, a word, or a count.")] = True
    title: str = ""
    categories: list[str] | str = []
    tags: list[str] | str = []
    group_id: Annotated[Id | int, Meta(description="The product of which it is a variant.")] | UnsetType = (
        UNSET
    )


class CatalogPatch(Struct):
    """An item's id, and the fields and attributes to change. A null clears one."""

    item_id: Id | int
    available: bool | float | str | UnsetType = UNSET
    title: str | UnsetType | None = UNSET
    categories: list[str] | str | UnsetType | None = UNSET
    tags: list[str] | str | UnsetType | None = UNSET
    group_id: Id | int | UnsetType | None = UNSET


class Session(Struct):
    id: Annotated[str | None, Meta(description="Null when no session is open.")]
    events: int
    truncated: bool = False


Window = Annotated[dict[str, int | bool], Meta(description="Counts by event type, and maybe `truncated`.")]


class Interest(Struct):
    """The visitor's current interest, named by its top items and categories."""

    id: int
    items: list[str]
    categories: list[str]


class RankedItem(Struct):
    item_id: str
    score: float
    reason: str
    because: Annotated[str, Meta(description="The visitor's item behind this one.")] | UnsetType = UNSET


class RankedList(Struct):
    """A list, best item first."""

    user_id: str
    seq: int
    timestamp: int
    model: str | None
    session: Session
    window: Window
    items: list[RankedItem]
    interest: Interest | None
    degraded: Annotated[bool, Meta(description="Redis was down, so the visitor's history was not used.")]


class Features(Struct):
    """A visitor's session and window, with the window's items and searches, newest first."""

    user_id: str
    timestamp: int
    session: Session
    window: Window
    recent_items: list[str]
    searches: list[str]


class Accepted(Struct):
    """How many records Kafka now has."""

    accepted: int
    unread: Annotated[list[str], Meta(description="The items' keys that were not stored.")] | UnsetType = (
        UNSET
    )
