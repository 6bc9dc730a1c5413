"""Applies event roles to a whole log, by the same rule as the stream."""

import pyarrow as pa
import pyarrow.compute as pc

from offline_training.data.compact import numbered
from streams.jit.kernels import Bytes
from streams.roles import EventRoles, Role
from streams.settings import RoleSettings


def roles_of(log: pa.Table, settings: RoleSettings) -> Bytes:
    """Return each row's `Role`."""
    types, names = numbered(log["event_type"])
    roles: Bytes = EventRoles(settings.event_roles).of_each(names.to_pylist())[types]
    if "quantity" in log.column_names:
        roles[(log["quantity"].to_numpy() < 0) & (roles < Role.NEGATIVE)] = Role.NEGATIVE
    return roles


def with_items_of_interest(log: pa.Table, settings: RoleSettings) -> pa.Table:
    """Return the log with no item in its negative events, so that they are neither learnt nor predicted."""
    if not len(log) or not (negative := roles_of(log, settings) >= Role.NEGATIVE).any():
        return log
    numbers, ids = numbered(log["item_id"])
    if (blank := pc.index(ids, "").as_py()) < 0:
        blank, ids = len(ids), pa.concat_arrays([ids, pa.array([""])])
    numbers = numbers.copy()
    numbers[negative] = blank
    items = pa.DictionaryArray.from_arrays(numbers, ids)
    return log.set_column(log.schema.get_field_index("item_id"), "item_id", items)
