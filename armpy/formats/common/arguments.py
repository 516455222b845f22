"""Reads and checks the inputs and options that steer an operator, such as axes and sizes.

An argument that varies comes as free sizes from `integers` and `scalar`, so that one plan serves
all its values. The `fixed_` functions give plain numbers, at the cost of a plan for each value.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.shape_arithmetic import as_sizes, known_numbers, known_sizes
from armpy.network import Tensor
from armpy.sizes import example, pinned
from armpy.tensor import MAX_ELEMENTS, Shape

#: The most integers that a run reads back for one argument.
_LONGEST_ARGUMENT = 4096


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
    guess: Sequence[int] | None = None,
) -> list[int]:
    """The values of a tensor or an attribute, or `default` if it is omitted.

    A tensor must hold integers, and `count` of them if that is given. `what` names it in the error.
    If only a run can tell the values, the first plan is made for `guess`, which should be valid.
    """
    if not isinstance(operand, Tensor):
        return list(default if operand is None else operand)
    _require_integers(operand, what, count)
    return as_sizes(operand, guess)


def fixed_integers(
    operand: Tensor | Iterable[int] | None,
    what: str = "an input",
    count: int | None = None,
    *,
    default: Iterable[int] = (),
) -> list[int]:
    """Like `integers`, for values that decide which layers there are, such as axes."""
    if not isinstance(operand, Tensor):
        return list(default if operand is None else operand)
    _require_integers(operand, what, count)
    return fixed_numbers(operand)


def _require_integers(tensor: Tensor, what: str, count: int | None) -> None:
    if not tensor.dtype.is_integer or count not in (None, tensor.size):
        wanted = "integers" if count is None else f"{count} integer{'s' * (count != 1)}"
        raise ModelError(f"{what} must be {wanted}, not {tensor.info}")
    if not tensor.constant and example(tensor.size) > _LONGEST_ARGUMENT:
        raise UnsupportedError(f"{what} is computed, and has over {_LONGEST_ARGUMENT} elements")


def fixed_numbers(tensor: Tensor) -> list[Any]:
    """The values of a small tensor of any type, as plain Python numbers."""
    numbers = known_numbers(tensor)
    if all(each is not None for each in numbers):
        return numbers
    if (sizes := known_sizes(tensor)) is not None:
        return pinned(sizes)
    return tensor.value.ravel().tolist()


def valid_shape(sizes: Iterable[int], what: str = "the shape") -> Shape:
    """Check sizes that a tensor's values ask for, and name those values in the error."""
    shape = tuple(sizes)
    if any(size < 0 for size in shape):
        raise ModelError(f"{what} {list(example(shape))} has a negative size")
    if math.prod(filter(None, example(shape))) > MAX_ELEMENTS:
        raise ModelError(
            f"{what} {list(example(shape))} is above the limit of {MAX_ELEMENTS} elements"
        )
    return shape


def integer_pairs(tensor: Tensor, what: str, count: int) -> list[tuple[int, int]]:
    values = integers(tensor, what, 2 * count, guess=[0] * 2 * count)
    return list(zip(values[::2], values[1::2], strict=True))


def single(operand: Tensor) -> Tensor:
    """A tensor of one element, reshaped to rank 0."""
    require(operand.size == 1, f"one value is expected, not {operand.info}")
    return operand.reshape()


def scalar(operand: Tensor, guess: int = 1) -> Any:
    """The value of a tensor of one element. An integer or a Boolean (1 or 0) may be a free size."""
    value = single(operand)
    if value.constant or value.dtype.is_float:
        return fixed_numbers(value)[0]
    return as_sizes(value, [guess])[0]


def axis_of(axis: int | Tensor, rank: int) -> int:
    """Check an axis, which may count from the end, and return it counted from the start."""
    if isinstance(axis, Tensor):
        [axis] = fixed_integers(axis, "the axis", 1)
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
