"""Brings what callers pass for a descriptor's field to the type that the field declares."""

from __future__ import annotations

import enum
import functools
import types
import typing
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from armpy.sizes import Size, index

Coercion = Callable[[Any], Any]


@functools.cache
def field_coercions(cls: type) -> list[tuple[str, Coercion]]:
    """For each field, a function that normalises a value or raises TypeError or ValueError."""
    hints = typing.get_type_hints(cls)
    return [(field.name, _coercion(hints.get(field.name, Any))) for field in attrs.fields(cls)]


def _coercion(hint: Any) -> Coercion:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint == int | float:
        return _to_number
    if origin in (types.UnionType, typing.Union):
        # The value is stored as the union's first type. The others are ways to write it, or None.
        first = _coercion(arguments[0])
        optional = types.NoneType in arguments
        return lambda value: None if optional and value is None else first(value)
    if origin is tuple and len(set(arguments) - {...}) == 1:
        length = None if arguments[-1] is ... else len(arguments)
        return functools.partial(_to_tuple, _coercion(arguments[0]), length)
    if origin or hint is Any or not isinstance(hint, type):
        return lambda value: value  # another package's layer may declare any type
    if issubclass(hint, enum.Enum):
        return functools.partial(_to_member, hint)
    return _SCALARS.get(hint) or functools.partial(_to_instance, hint)


def _to_tuple(item: Coercion, length: int | None, value: Any) -> tuple[Any, ...]:
    if isinstance(value, int | float | np.number | Size):
        value = [value] * (length or 1)
    if length is not None and len(value) != length:
        raise ValueError(f"it takes {length} values")
    return tuple(map(item, value))


def _to_member(members: type[enum.Enum], value: Any) -> enum.Enum:
    if isinstance(value, members):
        return value
    try:
        return members(value.lower() if isinstance(value, str) else value)
    except ValueError:
        raise ValueError(f"the choices are {', '.join(str(x.value) for x in members)}") from None


def _to_instance(cls: type, value: Any) -> Any:
    if not isinstance(value, cls):
        raise TypeError(f"it must be a {cls.__name__}")
    return value


def _to_float(value: Any) -> float:
    if isinstance(value, str):
        raise TypeError("it must be a number")
    try:
        return float(value)
    except OverflowError:
        raise ValueError("it is too large") from None


def _to_number(value: Any) -> int | float:
    """Integers stay integers, because a float cannot hold every one of 64 bits."""
    return index(value) if isinstance(value, int | np.integer | Size) else _to_float(value)


def _to_bool(value: Any) -> bool:
    if value not in (False, True):
        raise TypeError("it must be True or False")
    return bool(value)


_SCALARS: dict[type, Coercion] = {int: index, float: _to_float, bool: _to_bool}
