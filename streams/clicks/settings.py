"""The settings that say how records are read as clicks."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, field_validator

from streams.settings import FROM_COMMAS, FROM_PAIRS, RoleSettings

DateOrder = Literal["dmy", "mdy", "ymd"]

DETAIL_FIELDS = ("order_id", "price", "quantity", "position", "recommendation_id")
CLICK_FIELDS = (
    *("user_id", "anonymous_id", "item_id", "event_type", "timestamp", "event_id", "query", "value"),
    *DETAIL_FIELDS,
)
LIST_FIELDS = ("events", "items")
VISITOR_FIELDS = ("user_id", "anonymous_id")


def plain_type(event_type: str) -> str:
    return event_type.strip().lower()


def _as_texts(ids: object) -> object:
    return [str(id_) if type(id_) is int else id_ for id_ in ids] if isinstance(ids, list) else ids


class ClickSettings(RoleSettings):
    field: Annotated[dict[str, str], FROM_PAIRS] = {}  # noqa: RUF012
    """Where a field is found: user_id=client, item_id=properties.sku, or a column number as in item_id=3."""
    event_aliases: Annotated[dict[str, str], FROM_PAIRS] = {}  # noqa: RUF012
    """Other names for event types, as in pv=view,addtocart=cart."""
    ignore_events: Annotated[tuple[str, ...], FROM_COMMAS] = ()
    """Event types to count and leave out."""
    placeholder_ids: Annotated[tuple[str, ...], FROM_COMMAS, BeforeValidator(_as_texts)] = ()
    """Visitor ids that stand for no visitor, as in 0,guest. These extend the usual ones, such as null."""
    time_zone: str = "UTC"
    """Time zone for timestamps that have none, as in Europe/Berlin."""
    date_order: DateOrder | None = None
    """How to read a date such as 01/02/2024: dmy, mdy or ymd."""

    @field_validator("field", mode="before")
    @classmethod
    def _numbers_as_text(cls, table: object) -> object:
        if isinstance(table, dict):
            return {name: str(path) if type(path) is int else path for name, path in table.items()}
        return table

    @field_validator("field")
    @classmethod
    def _known_fields(cls, table: dict[str, str]) -> dict[str, str]:
        for name, path in table.items():
            if name not in CLICK_FIELDS + LIST_FIELDS:
                raise ValueError(f"{name} is no field; choose from {', '.join(CLICK_FIELDS + LIST_FIELDS)}")
            if path == "0":
                raise ValueError(f"{name}=0: columns are numbered from 1")
        return table

    @field_validator("event_aliases")
    @classmethod
    def _plain_aliases(cls, table: dict[str, str]) -> dict[str, str]:
        aliases = {plain_type(alias): plain_type(target) for alias, target in table.items()}
        if not all(aliases.values()):
            raise ValueError("an alias needs a type after its =, as in pv=view")
        return aliases

    @field_validator("ignore_events")
    @classmethod
    def _plain_types(cls, types: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(plain_type, types))

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name} is no time zone; write it as in Europe/Berlin or UTC") from None
