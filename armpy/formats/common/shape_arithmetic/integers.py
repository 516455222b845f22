"""The elementwise operations on integers, for operands that may be free sizes.

A Boolean is 1 or 0. No operation leaves a guard, except that a divisor is not 0 and that a result
fits its type.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from armpy.sizes import Size, at_least, choose, equal, example, largest, smallest
from armpy.tensor import DataType

#: An expression with more factors than this in all is given up, as each product multiplies them.
_MOST_FACTORS = 128


def magnitude(a: int) -> int:
    return largest(a, -a)


def truncated_quotient(a: int, b: int) -> int:
    """`a / b` rounded towards zero, for a `b` that is not 0."""
    a, b = a * (2 * at_least(b, 0) - 1), magnitude(b)
    return (a + at_least(-1, a) * (b - 1)) // b


def _is_count(b: int, most: int) -> bool:
    return type(b) is int and 0 <= b <= most


COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "equal": equal,
    "not_equal": lambda a, b: 1 - equal(a, b),
    "less": lambda a, b: 1 - at_least(a, b),
    "less_or_equal": lambda a, b: at_least(b, a),
    "greater": lambda a, b: 1 - at_least(b, a),
    "greater_or_equal": at_least,
}
_OPERATIONS: dict[str, Callable[..., int | None]] = {
    **COMPARISONS,
    "neg": operator.neg,
    "abs": magnitude,
    "sign": lambda a: at_least(a, 1) - at_least(-1, a),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: truncated_quotient(a, b) if b else 0,
    "fmod": lambda a, b: a - truncated_quotient(a, b) * b if b else 0,
    "floor_div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "max": largest,
    "min": smallest,
    "power": lambda a, b: a**b if _is_count(b, 4) else None,
    "shift_left": lambda a, b: a << b if _is_count(b, 31) else None,
    "shift_right": lambda a, b: a >> b if _is_count(b, 31) else None,
    "is_nan": lambda a: 0,
    "is_inf": lambda a: 0,
    "logical_not": lambda a: 1 - a,
    "logical_and": smallest,
    "logical_or": largest,
    "logical_xor": lambda a, b: magnitude(a - b),
    "where": choose,
}


def integer_result(operation: str, operands: list[int], dtype: DataType) -> int | None:
    """The result of an operation in this type, or None if no expression gives it."""
    if operation == "cast":
        result: int | None = 1 - equal(operands[0], 0) if dtype == "bool" else operands[0]
    else:
        result = _OPERATIONS[operation](*operands) if operation in _OPERATIONS else None
    if type(result) is Size and sum(len(product) for product, _ in result.terms) > _MOST_FACTORS:
        return None
    return result if result is None or dtype == "bool" else _wrapped(result, dtype)


def _wrapped(value: int, dtype: DataType) -> int:
    low, high = map(int, dtype.limits)
    # No size comes near the limits of int64, so that type is not worth a guard for each expression.
    checked = example(value) if dtype is DataType.INT64 else value
    return value if low <= checked <= high else (value - low) % (high - low + 1) + low
