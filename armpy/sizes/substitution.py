"""Finds and replaces the sizes inside a shape, a descriptor or any other attrs record."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import attrs

from armpy.sizes.size import Size

_Value = TypeVar("_Value")
_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})


@functools.cache
def _field_names(cls: type) -> dict[str, str]:
    """For each attribute of a record, the name under which its constructor takes it."""
    return {x.name: x.alias for x in attrs.fields(cls) if x.init} if attrs.has(cls) else {}


def _searched_fields(value: Any) -> dict[str, str]:
    """A record may spare its fields the search, by a false `may_hold_sizes`."""
    kind: type = type(value)
    names = _field_names(kind)
    return names if names and getattr(value, "may_hold_sizes", True) else {}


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
            pending += [item for item in value if type(item) not in _PLAIN]
        else:
            pending += [getattr(value, name) for name in _searched_fields(value)]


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
    elif isinstance(given, tuple | list):
        if not _PLAIN.issuperset(map(type, given)):
            items = [substituted(item, replace) for item in given]
            if any(map(operator.is_not, items, given)):
                given = getattr(given, "_make", kind)(items)
    elif kind not in _PLAIN:
        changes = {}
        for name, alias in _searched_fields(given).items():
            old = getattr(given, name)
            if type(old) not in _PLAIN and (new := substituted(old, replace)) is not old:
                changes[alias] = new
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
