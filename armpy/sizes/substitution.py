"""Finds and replaces the sizes inside a shape, a descriptor or any other attrs record."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import attrs

from armpy.sizes.size import Size

_Value = TypeVar("_Value")
_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})


@functools.cache
def _field_names(cls: type) -> dict[str, str]:
    """For each attribute of a record, the name under which its constructor takes it."""
    if not attrs.has(cls) or not getattr(cls, "may_hold_sizes", True):
        return {}
    return {field.name: field.alias for field in attrs.fields(cls) if field.init}


def sizes_in(value: Any) -> Iterator[Size]:
    """Every `Size` in a value.

    Args:
        value: A size, or tuples, lists and attrs records, nested in any way.
    """
    pending = [value]
    while pending:
        kind = type(value := pending.pop())
        if kind is Size:
            yield value
        elif kind in _PLAIN:
            continue
        elif isinstance(value, tuple | list):
            pending += value
        else:
            pending += [getattr(value, name) for name in _field_names(kind)]


def holds_sizes(value: Any) -> bool:
    """Whether a value depends on the request.

    Args:
        value: As for `sizes_in`.
    """
    return next(sizes_in(value), None) is not None


def substituted(value: _Value, replace: Callable[[Size], int]) -> _Value:
    """The value with each `Size` replaced. Parts that hold none are shared with the original.

    Args:
        value: As for `sizes_in`.
        replace: Gives the integer, or the other size, to put in a size's place.
    """
    given: Any = value
    kind = type(given)
    if kind is Size:
        given = replace(given)
    elif kind in _PLAIN:
        pass
    elif isinstance(given, tuple | list):
        items = [substituted(item, replace) for item in given]
        if any(new is not old for new, old in zip(items, given, strict=True)):
            given = getattr(given, "_make", kind)(items)
    else:
        changes = {
            alias: new
            for name, alias in _field_names(kind).items()
            if (new := substituted(old := getattr(given, name), replace)) is not old
        }
        given = attrs.evolve(given, **changes) if changes else given
    return given


def example(value: _Value) -> _Value:
    """The value as it is in the request that is being planned. This leaves no guard.

    Use it only to choose among ways that are right for every request, such as the size of a tile.

    Args:
        value: As for `sizes_in`.
    """
    return substituted(value, lambda size: size.example)


def pinned(value: _Value) -> _Value:
    """Like `example`, but the plan then serves only the requests that give the same value.

    Args:
        value: As for `sizes_in`.
    """
    return substituted(value, int)
