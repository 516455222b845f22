"""Evenly spaced numbers, whose bounds and step may depend on the request."""

from __future__ import annotations

from armpy.errors import ModelError
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import fixed_numbers, scalar, single, valid_shape
from armpy.layers import ElementwiseDescriptor
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example, largest, same
from armpy.tensor import DataType

#: The length that the first plan is made for, if only a run can tell.
_LIKELY_LENGTH = 64
#: Stands for a length that is infinite or NaN.
_ENDLESS = 2**62


def number_range(
    start: Tensor,
    limit: Tensor,
    delta: Tensor,
    *,
    working: DataType,
    counting: DataType,
    may_lead_away: bool,
) -> Tensor:
    """The numbers from `start` up to `limit`, `delta` apart.

    Args:
        start: The first number, whose type the result has.
        limit: The bound, which is not included.
        delta: The step.
        working: The type in which each float is computed.
        counting: The type in which floats are counted.
        may_lead_away: Whether a step away from the limit gives no numbers, rather than an error.
    """
    start, limit, delta = map(single, (start, limit, delta))
    if start.dtype.is_float:
        count = _count_of_floats(*(each.cast(counting) for each in (start, limit, delta)))
    else:
        step, first = scalar(delta), scalar(start, 0)
        end = scalar(limit, first + step * _LIKELY_LENGTH)
        count = -((first - end) // step) if step else _ENDLESS
    if count >= _ENDLESS:
        raise ModelError(f"steps of {_described(delta)} never reach {_described(limit)}")
    if not may_lead_away and count < 0:
        ends = f"from {_described(start)} to {_described(limit)}"
        raise ModelError(f"steps of {_described(delta)} do not lead {ends}")
    [count] = valid_shape([largest(count, 0)], "the range's shape")
    if not start.dtype.is_float:
        if same((first, step), (0, 1)):
            return positions(start.network, count, dtype=start.dtype)
        return positions(start.network, count, lambda index: index * step + first, start.dtype)

    def number(first: Symbol, step: Symbol, index: Symbol) -> Symbol:
        return index.cast(working) * step.cast(working) + first.cast(working)

    return start.apply(ElementwiseDescriptor(number, (count,), start.dtype), delta)


def _count_of_floats(start: Tensor, limit: Tensor, delta: Tensor) -> int:
    def count(first: Symbol, end: Symbol, step: Symbol) -> Symbol:
        steps = (end - first) / step
        whole = call("min", call("ceil", steps).cast(DataType.INT64), _ENDLESS - 1)
        return call("where", call("is_finite", steps), whole, _ENDLESS)

    return scalar(start.map(count, limit, delta), _LIKELY_LENGTH)


def _described(number: Tensor) -> object:
    if number.dtype.is_float:
        return fixed_numbers(number)[0] if number.constant else "a computed value"
    return example(scalar(number))
