"""The settings that say how records are read as catalogue items."""

from typing import Annotated

from pydantic import field_validator

from streams.settings import FROM_PAIRS, SettingsGroup

CATALOG_FIELDS = ("item_id", "available", "title", "categories", "tags", "group_id")


class CatalogSettings(SettingsGroup):
    catalog_field: Annotated[dict[str, str], FROM_PAIRS] = {}  # noqa: RUF012
    """Where a catalogue's field is found: item_id=ID, or available=inventory.count."""

    @field_validator("catalog_field")
    @classmethod
    def _known_catalog_fields(cls, table: dict[str, str]) -> dict[str, str]:
        for name in table.keys() - set(CATALOG_FIELDS):
            raise ValueError(f"{name} is no field of a catalogue; choose from {', '.join(CATALOG_FIELDS)}")
        return table
