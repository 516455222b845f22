"""Reads and checks the inputs and options that steer an operator, such as axes and sizes.

Reading a tensor's values raises NotConstantError unless they are known when planning.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from armpy.errors import ModelError
from armpy.network import Tensor


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ModelError(problem)


def require_rank(tensor: Tensor, rank: int) -> None:
    if tensor.rank != rank:
        raise ModelError(f"an input must have rank {rank}, but is {tensor.info}")


def integers(
    operand: Tensor | Iterable[int] | None,
    what: str = "an input",
    count: int | None = None,
    *,
    default: Iterable[int] = (),
) -> list[int]:
    """The values of a tensor or an attribute, or `default` if it is omitted.

    A tensor must hold integers, and `count` of them if that is given. `what` names it in the error.
    """
    if not isinstance(operand, Tensor):
        return list(default if operand is None else operand)
    if not operand.dtype.is_integer or count not in (None, operand.size):
        wanted = "integers" if count is None else f"{count} integer{'s' * (count != 1)}"
        raise ModelError(f"{what} must be {wanted}, not {operand.info}")
    return operand.value.ravel().tolist()


def integer_pairs(tensor: Tensor, what: str, count: int) -> list[tuple[int, int]]:
    values = integers(tensor, what, 2 * count)
    return list(zip(values[::2], values[1::2], strict=True))


def single(operand: Tensor) -> Tensor:
    """A tensor of one element, reshaped to rank 0."""
    require(operand.size == 1, f"one value is expected, not {operand.info}")
    return operand.reshape()


def scalar(operand: Tensor) -> Any:
    """The value of a tensor of one element, as a Python number."""
    return single(operand).value.item()


def axis_of(axis: int | Tensor, rank: int) -> int:
    """Check an axis, which may count from the end, and return it counted from the start."""
    if isinstance(axis, Tensor):
        [axis] = integers(axis, "the axis", 1)
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> list[int]:
    """Like `axis_of` for several axes, which keep their order and must all differ."""
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"an axis is listed twice in {found}")
    return found


def axis_set(axes: Iterable[int], rank: int) -> list[int]:
    """Like `axis_of` for several axes, which are sorted. One that is listed twice counts once."""
    return sorted({axis_of(axis, rank) for axis in axes})
