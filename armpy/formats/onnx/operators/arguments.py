"""Reads and checks the operands that steer an operator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from armpy.errors import ModelError
from armpy.formats.onnx.table import Ints
from armpy.network import Tensor


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(problem)


def integers(operand: Tensor | Ints | None, default: Iterable[int] = ()) -> list[int]:
    """A list that is an attribute in early opsets and an input in later ones."""
    if isinstance(operand, Tensor):
        return [int(each) for each in operand.value.ravel().tolist()]
    return list(default if operand is None else operand)


def single(operand: Tensor) -> Tensor:
    require(operand.size == 1, f"one value is expected, not {operand.info}")
    return operand.reshape()


def scalar(operand: Tensor) -> Any:
    """The one value of a tensor, which must be known when planning."""
    return single(operand).value.item()


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axis_set(axes: Iterable[int], rank: int) -> list[int]:
    """For operators to which an axis means the same however often it is listed."""
    return sorted({axis_of(axis, rank) for axis in axes})


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"an axis is listed twice in {found}")
    return found


def slice_axis(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]
