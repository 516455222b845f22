"""Float arithmetic on free sizes, as far as fractions provably give the same whole numbers.

Exporters write `n // 2` as `int(floor(float(n) * 0.5))`. That holds only while a float has enough
digits for `n`. So each value carries such conditions, which become guards if it ends as an integer.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import attrs

from armpy.formats.common.shape_arithmetic.integers import (
    COMPARISONS,
    magnitude,
    truncated_quotient,
)
from armpy.sizes import choose, equal, example, largest, smallest
from armpy.tensor import DataType

#: The significant bits of each type that is followed.
_DIGITS = {DataType.FLOAT32: 24, DataType.FLOAT64: 53}
#: A constant factor with a larger numerator would leave too few digits for the size.
_LARGEST_FACTOR = 512
_LARGEST_DENOMINATOR = 1024
#: A rounded value keeps two spare bits. Each rounding then moves it by at most a quarter of
#: 1/denominator, and three cannot take it past a whole number.
_SPARE_BITS, _MOST_ROUNDINGS = 2, 3


@attrs.frozen(eq=False)
class Ratio:
    """A float that depends on the request, and equals or lies very near a fraction.

    Attributes:
        numerator: A size.
        denominator: A size above 0. In an exact value it is a plain power of two.
        limits: What all this relies on: each size's magnitude is at most its limit.
        roundings: How often the float has been rounded. With 0 it equals the fraction.
        drift: Where the fraction is whole, the float may lie a little above it (1), or a little
            below it (-1), or else equals it (0).
    """

    numerator: int
    denominator: int = 1
    limits: tuple[tuple[int, int], ...] = ()
    roundings: int = 0
    drift: int = 0

    @property
    def is_whole(self) -> bool:
        return not self.roundings and self.denominator == 1

    def within(self, digits: int) -> Ratio:
        """The same value, on the condition that a float of so many bits can hold it."""
        limit = 2 ** (digits - (_SPARE_BITS if self.roundings else 0))
        return attrs.evolve(self, limits=(*self.limits, (self.numerator, limit)))


def _negated(a: Ratio, digits: int = 0) -> Ratio:
    return attrs.evolve(a, numerator=-a.numerator, drift=-a.drift)


def _over_one_denominator(a: Ratio, b: Ratio) -> tuple[int, int, int]:
    common = max(a.denominator, b.denominator)
    return a.numerator * (common // a.denominator), b.numerator * (common // b.denominator), common


def _sum(a: Ratio, b: Ratio, digits: int) -> Ratio | None:
    a, b = (b, a) if b.roundings else (a, b)
    if not a.roundings:
        first, second, common = _over_one_denominator(a, b)
        return Ratio(first + second, common).within(digits) if _is_short(common) else None
    if not b.is_whole or a.roundings == _MOST_ROUNDINGS:
        return None
    numerator = a.numerator + b.numerator * a.denominator
    return attrs.evolve(a, numerator=numerator, roundings=a.roundings + 1).within(digits)


def _product(a: Ratio, b: Ratio, digits: int) -> Ratio | None:
    a, b = (b, a) if type(a.numerator) is int else (a, b)
    if a.roundings or b.roundings or not _is_short(a.denominator):
        return None
    if not _is_short(b.denominator):
        return _times_inexact_constant(a, b, digits)
    if type(b.numerator) is int and abs(b.numerator) > _LARGEST_FACTOR:
        return None
    return Ratio(a.numerator * b.numerator, a.denominator * b.denominator).within(digits)


def _times_inexact_constant(a: Ratio, constant: Ratio, digits: int) -> Ratio | None:
    """The product with a constant such as 0.1, which is the float nearest to a simple fraction."""
    if type(constant.numerator) is not int:
        return None
    stored = Fraction(constant.numerator, constant.denominator)
    meant = stored.limit_denominator(_LARGEST_DENOMINATOR)
    if not 0 < meant.numerator <= _LARGEST_FACTOR or example(a.numerator) < 0 or a.numerator < 0:
        return None
    error = (stored / meant - 1) * 2**digits
    if abs(error) > 1:
        return None
    # An error of up to half a unit in the last place is rounded away from a whole product.
    drift = 0 if 2 * abs(error) <= 1 else 1 if error > 0 else -1
    numerator, denominator = a.numerator * meant.numerator, a.denominator * meant.denominator
    return Ratio(numerator, denominator, roundings=2, drift=drift).within(digits)


def _quotient(a: Ratio, b: Ratio, digits: int) -> Ratio | None:
    if a.roundings or b.roundings or not _is_short(max(a.denominator, b.denominator)):
        return None
    if not b.numerator:
        return None
    sign = 1 if b.numerator > 0 else -1
    numerator, denominator = sign * a.numerator * b.denominator, sign * b.numerator * a.denominator
    is_exact = type(denominator) is int and denominator.bit_count() == 1 and _is_short(denominator)
    return Ratio(numerator, denominator, roundings=0 if is_exact else 1).within(digits)


def _is_short(denominator: int) -> bool:
    return denominator <= _LARGEST_DENOMINATOR


def _floor(a: Ratio, digits: int = 0) -> Ratio | None:
    return Ratio(a.numerator // a.denominator) if a.drift >= 0 else None


def _ceiling(a: Ratio, digits: int) -> Ratio | None:
    return Ratio(-(-a.numerator // a.denominator)) if a.drift <= 0 else None


def _truncated(a: Ratio, digits: int = 0) -> Ratio | None:
    if a.drift:
        return _floor(a) if a.numerator >= 0 else None
    return Ratio(truncated_quotient(a.numerator, a.denominator))


def _nearest_even(a: Ratio, digits: int) -> Ratio | None:
    if a.roundings > 1:
        return None
    up, remainder = divmod(2 * a.numerator + a.denominator, 2 * a.denominator)
    return Ratio(up - equal(remainder, 0) * (up % 2))


def _picking(pick: Callable[[int, int], int]) -> Callable[[Ratio, Ratio, int], Ratio | None]:
    """An operation that gives one of two exact operands."""

    def operation(a: Ratio, b: Ratio, digits: int) -> Ratio | None:
        if a.roundings or b.roundings:
            return None
        first, second, common = _over_one_denominator(a, b)
        return Ratio(pick(first, second), common)

    return operation


_OPERATIONS: dict[str, Callable[..., Ratio | None]] = {
    "neg": _negated,
    "abs": lambda a, _: None if a.drift else attrs.evolve(a, numerator=magnitude(a.numerator)),
    "add": _sum,
    "sub": lambda a, b, digits: _sum(a, _negated(b), digits),
    "mul": _product,
    "div": _quotient,
    "floor_div": lambda a, b, digits: _then(_quotient(a, b, digits), _floor),
    "floor": _floor,
    "ceil": _ceiling,
    "trunc": _truncated,
    "round": _nearest_even,
    "max": _picking(largest),
    "min": _picking(smallest),
}


def _then(a: Ratio | None, operation: Callable[[Ratio], Ratio | None]) -> Ratio | None:
    return _relying_on(operation(a), [a]) if a else None


def _relying_on(result: Ratio | None, sources: list[Ratio]) -> Ratio | None:
    if result is None:
        return None
    limits = dict.fromkeys(limit for each in (*sources, result) for limit in each.limits)
    return attrs.evolve(result, limits=tuple(limits))


def _guard_limits(*values: Ratio) -> bool:
    """Turn the limits into guards, unless the request that is being planned exceeds one."""
    limits = [each for value in values for each in value.limits]
    return all(abs(example(size)) <= limit for size, limit in limits) and all(
        -limit <= size <= limit for size, limit in limits
    )


def _as_integer(a: Ratio, dtype: DataType) -> int | None:
    if dtype is DataType.BOOLEAN:
        return 1 - equal(a.numerator, 0) if not a.drift and _guard_limits(a) else None
    whole = _then(a, _truncated)
    if whole is None or not _guard_limits(whole):
        return None
    low, high = dtype.limits
    return whole.numerator if dtype == "int64" or low <= whole.numerator <= high else None


def _as_ratio(operand: Any) -> Any:
    return Ratio(*operand.as_integer_ratio()) if type(operand) is float else operand


def float_result(operation: str, operands: list[Any], dtype: DataType) -> Ratio | int | None:
    """The result of an operation that reads or gives floats, or None if it cannot be proved.

    An operand is a `Ratio`, a plain float, or an integer that is converted or is a condition.
    """
    if dtype.is_half or any(type(each) is float and not math.isfinite(each) for each in operands):
        return None
    first, *others = map(_as_ratio, operands)
    if operation == "cast":
        if not dtype.is_float:
            return _as_integer(first, dtype)
        value = first if isinstance(first, Ratio) else Ratio(first)
        return None if value.roundings else value.within(_DIGITS[dtype])
    if operation == "where":
        pick = _picking(lambda yes, no: choose(first, yes, no))
        return _relying_on(pick(others[0], others[1], 0), others)
    if operation in ("is_nan", "is_inf"):
        return 0 if _guard_limits(first) else None
    if operation in COMPARISONS:
        difference = _picking(lambda a, b: a - b)(first, others[0], 0)
        if difference is None or not _guard_limits(first, *others):
            return None
        return COMPARISONS[operation](difference.numerator, 0)
    if operation not in _OPERATIONS:
        return None
    return _relying_on(_OPERATIONS[operation](first, *others, _DIGITS[dtype]), [first, *others])
