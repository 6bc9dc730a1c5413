"""Passes a large named tuple of arrays between kernels by its address.

numba passes a tuple as all of its words, which for the ranker is about 700 arguments to each step. That
costs time on each call, and makes compiling take minutes.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

_MOST_FIELDS_BY_VALUE = 5


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any]]:
        return "reference", (self.target,)

    def type_of(self, field: str) -> Any:
        own = self.target[self.target.fields.index(field)]
        large = isinstance(own, types.BaseNamedTuple) and len(own) > _MOST_FIELDS_BY_VALUE
        return _Reference(own) if large else own


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, field: str) -> Any:
        return kind.type_of(field) if field in kind.target.fields else None


def _read_field(context: Any, builder: Any, kind: _Reference, address: Any, field: str) -> Any:
    own = cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(field))
    return own if isinstance(kind.type_of(field), _Reference) else builder.load(own)


def _by_address(_: Any, value: Any) -> Any:
    return _Reference(value)(value), lambda _, builder, __, arguments: cgutils.alloca_once_value(
        builder, arguments[0]
    )


lower_getattr_generic(_Reference)(_read_field)

by_address: Any = intrinsic(_by_address)
"""In a kernel: return a reference to a named tuple, with the same fields, valid until the kernel returns."""
