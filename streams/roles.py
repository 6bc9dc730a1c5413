"""The role of an event, which says what it means for lists.

A role follows from the type's name and the settings. It is never stored, so it applies to old events too.
"""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from streams.errors import NextclickError
from streams.jit.hash_table import ABSENT, Lookup, find, lookup_of
from streams.jit.kernels import Bytes, step
from streams.jit.strings import key_of, keys_of, texts_of
from streams.role_names import IGNORED_WITHOUT_ITEM, USUAL_NAMES


class Role(IntEnum):
    """The roles before NEGATIVE show interest in the event's item."""

    VIEW = 0
    LIKE = 1
    CART = 2
    PURCHASE = 3
    SEARCH = 4
    NEGATIVE = 5
    DISLIKE = 6  # a negative event that also keeps the item out of its visitor's lists
    IMPRESSION = 7
    IDENTIFY = 8
    IGNORED = 9


NOTED_ROLES = (Role.IMPRESSION, Role.IDENTIFY)
_LIKE, _CART, _PURCHASE = int(Role.LIKE), int(Role.CART), int(Role.PURCHASE)
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def _plain(name: str) -> bytes:
    """Drop case and punctuation. A name with no letter stays whole, since 1 and -1 differ."""
    whole = name.strip().lower().encode()
    plain = whole.translate(None, _PUNCTUATION)
    return plain if plain and not plain.isdigit() else whole


_USUAL = {_plain(name): Role[role.upper()] for role, names in USUAL_NAMES.items() for name in names}
_IGNORED_WITHOUT_ITEM = frozenset(map(_plain, IGNORED_WITHOUT_ITEM))


class EventRoles:
    """The usual names, extended and overridden by the setting `event_roles`."""

    def __init__(self, event_roles: Mapping[str, str]) -> None:
        given = {_plain(name): Role[role.upper()] for name, role in event_roles.items()}
        for name, role in event_roles.items():
            if given[_plain(name)] != Role[role.upper()]:
                raise NextclickError(
                    f"setting event_roles: {name!r} and a name with another role differ only in case or "
                    "punctuation; rename one of them with event_aliases"
                )
        self._roles = _USUAL | given
        self._ignored_without_item = _IGNORED_WITHOUT_ITEM - given.keys()

    def of(self, event_type: str) -> Role:
        return self._roles.get(_plain(event_type), Role.VIEW)

    def of_each(self, event_types: list[str]) -> Bytes:
        return np.array(list(map(self.of, event_types)), np.uint8)

    def is_ignored_without_item(self, event_type: str) -> bool:
        """Return whether trackers send this type with no item, as they do a page view or a full refund."""
        return (
            self.of(event_type) in (Role.NEGATIVE, Role.IMPRESSION)
            or _plain(event_type) in self._ignored_without_item
        )

    def lookup(self) -> Lookup:
        """Return the table that `find_role` reads."""
        lookup = lookup_of(keys_of(texts_of(list(self._roles))))
        lookup[:, 1] = np.array([*self._roles.values(), ABSENT])[lookup[:, 1]]
        return lookup


@step
def find_role(lookup: Lookup, name: Bytes, scratch: Bytes) -> int:
    """Return the role of a type's name, which is in lower case. `scratch` must be at least as long."""
    size = letters = 0
    for byte in name:
        is_letter = byte >= 128 or 97 <= byte <= 122
        if is_letter or 48 <= byte <= 57:  # or a digit
            scratch[size] = byte
            size, letters = size + 1, letters + is_letter
    return max(find(lookup, key_of(scratch, 0, size) if letters else key_of(name, 0, len(name))), 0)


@step
def usual_weight(role: int) -> float:
    """Return how strongly a role of interest shows it, relative to a view."""
    return 5.0 if role == _PURCHASE else 3.0 if role == _CART else 2.0 if role == _LIKE else 1.0
