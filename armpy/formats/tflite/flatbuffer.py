"""Reads a flatbuffer's tables through the classes that are generated from TFLite's schema."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from flatbuffers.number_types import SOffsetTFlags, VOffsetTFlags

from armpy.errors import ModelError

T = TypeVar("T")


def numbers(table: Any, field: str) -> list[Any]:
    """A vector of numbers; empty if it is absent."""
    absent = getattr(table, f"{field}IsNone")()
    return [] if absent else getattr(table, f"{field}AsNumpy")().tolist()


def tables(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(i) for i in range(getattr(table, f"{field}Length")())]


def vector_length(table: Any, slot: int) -> int:
    """The length of a vector that is newer than the generated class, and so has no accessor."""
    place = table._tab.Offset(slot)
    return int(table._tab.VectorLen(place)) if place else 0


def has_fields_from(table: Any, first: int) -> bool:
    """Whether the writer set the field with this number, or a later one.

    A table points to a list of 16-bit numbers: the list's size in bytes, the table's size, and
    the place of each field, which is 0 if it is not set.
    """
    raw = table._tab
    start = raw.Pos - raw.Get(SOffsetTFlags, raw.Pos)
    return any(raw.Bytes[start + 4 + 2 * first : start + raw.Get(VOffsetTFlags, start)])


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def entry(items: Sequence[T], index: int, what: str) -> T:
    """Look up an index that the file gives, with an error if it is out of range."""
    if not 0 <= index < len(items):
        raise ModelError(f"the file refers to {what} {index}, but has {len(items)}")
    return items[index]


@functools.cache
def member_names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name[0] != "_"}


def fields(table: Any) -> dict[str, Any]:
    """The numbers and vectors of a table, by their names in the schema."""
    return {
        name: tuple(numbers(table, getter)) if is_vector else getattr(table, getter)()
        for name, getter, is_vector in _getters(type(table))  # type: ignore[arg-type]
    }


@functools.cache
def _getters(kind: type) -> list[tuple[str, str, bool]]:
    return [
        (re.sub("(?<=.)(?=[A-Z])", "_", name).lower(), name, hasattr(kind, f"{name}AsNumpy"))
        for name, member in vars(kind).items()
        if inspect.isfunction(member) and not name.endswith(("Init", "AsNumpy", "Length", "IsNone"))
    ]
