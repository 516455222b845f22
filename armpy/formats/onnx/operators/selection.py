"""Operators that pick elements by their values, so that data decides the size of the result."""

from __future__ import annotations

from armpy import layers
from armpy.formats.common.arguments import axis_of, require_rank
from armpy.formats.common.selection import coordinates_of, nonzero_positions, unique_groups
from armpy.formats.onnx.registration import operator
from armpy.network import Tensor
from armpy.sizes import smallest


@operator("NonZero")
def nonzero(x: Tensor) -> Tensor:
    """A scalar has no coordinates in the specification, but one in ONNX Runtime, as here."""
    return coordinates_of(nonzero_positions(x), x.shape or (1,), along=0)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    """Where the condition and the axis differ in length, the rest of the longer one is ignored."""
    require_rank(condition, 1)
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    return x.take(nonzero_positions(condition[: smallest(condition.size, x.shape[axis])]), axis)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    x, axis = (x.reshape(x.size), 0) if axis is None else (x, axis_of(axis, x.rank))
    firsts, groups, sizes = unique_groups(x, layers.UniqueDescriptor(axis, bool(sorted)))
    return [x.take(firsts, axis), *(each.cast("int64") for each in (firsts, groups, sizes))]
