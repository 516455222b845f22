"""Integers with known bounds, whose added constants and clamps are held back until they are read.

That lets neighbouring constants join, and the bounds show where joining them cannot overflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from armpy import DataType, Tensor
from armpy.expressions import Symbol, as_symbol, call
from armpy.layers.quantized.fixed_point import rounding_shift
from armpy.tensor import Array

#: A number, or an array with one for each channel. Whole numbers are held as int64.
Numbers = Any

_INT32 = DataType.INT32
_LEAST, _MOST = _INT32.limits


class Rescaled(NamedTuple):
    """`x`, times `multiplier / 2**31` and rounded, then shifted right by `places` and rounded."""

    x: Bounded
    multiplier: Numbers
    places: Numbers


class Bounded(NamedTuple):
    """The int32 `min(max(core, floor), ceiling) + offset`. Only the last sum may wrap around."""

    core: Symbol | Rescaled
    #: The bounds of `core`.
    least: Numbers = np.int64(_LEAST)
    most: Numbers = np.int64(_MOST)
    floor: Numbers = _LEAST
    ceiling: Numbers = _MOST
    offset: Numbers = 0

    @property
    def clamped_bounds(self) -> tuple[Numbers, Numbers]:
        """The bounds without `offset`."""
        least, most = (
            np.minimum(np.maximum(each, self.floor), self.ceiling)
            for each in (self.least, self.most)
        )
        return least, most

    @property
    def bounds(self) -> tuple[Numbers, Numbers]:
        """If these do not fit an int32, the value may wrap around."""
        least, most = self.clamped_bounds
        return least + self.offset, most + self.offset

    def plus(self, number: Numbers) -> Bounded:
        return self._replace(offset=self.offset + number)

    def at_least(self, number: Numbers) -> Bounded:
        limit = number - self.offset
        return self._replace(
            floor=np.maximum(self.floor, limit), ceiling=np.maximum(self.ceiling, limit)
        )

    def at_most(self, number: Numbers) -> Bounded:
        return self._replace(ceiling=np.minimum(self.ceiling, number - self.offset))

    def rescaled(self, multiplier: Numbers, places: Numbers) -> Bounded:
        least, most = ((each * multiplier) >> (31 + places) for each in self.bounds)
        return Bounded(Rescaled(self, multiplier, places), least - 1, most + 2)


def fit(dtype: DataType, *numbers: Numbers) -> bool:
    low, high = dtype.limits
    return all(low <= least_of(each) and most_of(each) <= high for each in numbers)


def least_of(numbers: Numbers) -> Numbers:
    """As `np.min`, which is slow for a lone number."""
    return numbers.min() if type(numbers) is np.ndarray and numbers.ndim else numbers


def most_of(numbers: Numbers) -> Numbers:
    return numbers.max() if type(numbers) is np.ndarray and numbers.ndim else numbers


class BoundedWriter:
    """Writes the steps of bounded integers. Constants for each channel join the `operands`."""

    def __init__(self, operands: Sequence[Tensor | None]) -> None:
        self.operands: list[Tensor | Array | None] = list(operands)

    def number(self, numbers: Numbers, dtype: DataType = _INT32) -> Symbol:
        values = np.asarray(numbers).astype(dtype.numpy)
        if values.size == 1:
            return as_symbol(values.reshape(()))
        self.operands.append(values)
        return Symbol("input", value=len(self.operands) - 1)

    def settled(self, x: Bounded) -> Bounded:
        """The same value, with nothing held back."""
        bounds = x.bounds
        return Bounded(self.value(x), *(bounds if fit(_INT32, *bounds) else ()))

    def shifted_left(self, x: Bounded, places: Numbers) -> Bounded:
        least, most = x.clamped_bounds
        return _bounded(
            self._clamped(x) << self.number(places), least << places, most << places
        ).plus(x.offset << places)

    def sum(self, operation: str, a: Bounded, b: Bounded) -> Bounded:
        """`operation` is "add" or "sub"."""
        (a_least, a_most), (b_least, b_most) = a.clamped_bounds, b.clamped_bounds
        core = call(operation, self._clamped(a), self._clamped(b))
        if operation == "add":
            return _bounded(core, a_least + b_least, a_most + b_most).plus(a.offset + b.offset)
        return _bounded(core, a_least - b_most, a_most - b_least).plus(a.offset - b.offset)

    def value(self, x: Bounded) -> Symbol:
        # The offset goes in front of the clamp if it can. A last clamp is then a saturating store.
        core, early = x.core, x.offset
        if not fit(_INT32, x.least + early, x.most + early):
            early = 0
        if isinstance(core, Rescaled):
            core = self._rescaled(core, early, keeps_negatives=least_of(x.floor) < 0)
        else:
            core = self._plus(core, early)
        if most_of(x.floor) > _LEAST:
            core = call("max", core, self.number(_within_int32(x.floor + early)))
        if least_of(x.ceiling) < _MOST:
            core = call("min", core, self.number(_within_int32(x.ceiling + early)))
        return self._plus(core, x.offset - early)

    def _plus(self, x: Symbol, number: Numbers) -> Symbol:
        return x + self.number(number) if np.count_nonzero(number) else x

    def _clamped(self, x: Bounded) -> Symbol:
        return self.value(x._replace(offset=0))

    def _rescaled(self, rescaled: Rescaled, offset: Numbers, keeps_negatives: bool) -> Symbol:
        """`rescaled + offset`. Unless it `keeps_negatives`, a negative result may be 1 too high.

        Two roundings in which ties go up are one: each adds its half before a single shift.
        """
        x, multiplier, places = rescaled
        if np.any(offset) and np.any(np.abs(offset) >= 2**30 >> places):  # no room above the places
            return self._plus(self._rescaled(rescaled, 0, keeps_negatives), offset)
        first_half = x.offset * multiplier + 2**30
        second_half = (1 << (places - 1)) + (offset << places)
        if not keeps_negatives or least_of(x.bounds[0]) >= 0:
            addend = self.number(first_half + (second_half << 31), DataType.INT64)
            high = call("multiply_add_high", self._clamped(x), self.number(multiplier), addend)
            return high >> self.number(places - 1)
        if not fit(_INT32, *(2 * each for each in (*x.bounds, *x.clamped_bounds))):
            high = call("multiply_high", self.value(x), self.number(multiplier))
            return self._plus(rounding_shift(high, self.number(places - 1)), offset)
        # The second rounding sends a negative tie down, so it needs the whole result of the first.
        # Doubling moves that into the product's upper half.
        core, half = self._clamped(x), self.number(second_half)
        addend = self.number(2 * first_half + (second_half << 32), DataType.INT64)
        high = call("multiply_add_high", core + core, self.number(multiplier), addend)
        return (high - (high < half).cast(_INT32)) >> self.number(places)


def _within_int32(numbers: Numbers) -> Numbers:
    return np.minimum(np.maximum(numbers, _LEAST), _MOST)


def _bounded(core: Symbol, least: Numbers, most: Numbers) -> Bounded:
    """A value that has these bounds unless it has wrapped around."""
    return Bounded(core, least, most) if fit(_INT32, least, most) else Bounded(core)
