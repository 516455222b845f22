"""Where the outputs of a resized axis lie, and the tables of sources and weights that follow."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs

from armpy.expressions import Symbol, as_symbol, call
from armpy.layers.positions import Table, quotient, tabulated
from armpy.network import Network, Tensor
from armpy.sizes import Size, equal, example, holds_sizes, largest, same
from armpy.tensor import DataType

#: ONNX Runtime counts a position this close to a half as a tie, because its division is inexact.
_TIE_TOLERANCE = 1e-6


@attrs.frozen(eq=False)
class Stretch:
    """One axis of a Resize, which goes from `size` elements to `count`. Either may be free."""

    axis: int
    size: int
    count: int
    coordinates: str
    #: A number, a tensor of one element, or None for `count / size`.
    scale: float | Tensor | None
    #: Whether positions are divided by the scale, as in ONNX Runtime. LiteRT multiplies them by its
    #: inverse, so that ties fall differently.
    divides: bool
    region: tuple[float, float]

    def changes_nothing(self) -> bool:
        """Whether each output is the input at its own position, in every request."""
        if not same(self.size, self.count):
            return False
        if self.coordinates == "align_corners" or not self.count:
            return True
        if self.coordinates == "tf_crop_and_resize":
            if self.region == (0, 1):
                return True
        elif isinstance(self.scale, Tensor):
            return False
        elif self.scale in (None, 1) and self.coordinates != "tf_half_pixel_for_nn":
            return True
        if holds_sizes((self.size, self.count)) or isinstance(self.scale, Tensor):
            return False  # only a table of constants can be looked at
        stays = self._table(Network(), lambda at, index, scale: at == index.cast("float32"))
        return not isinstance(stays, Tensor) and bool(stays.all())

    def shrinks(self, exactly: bool) -> bool:
        """Whether the scale is below 1: in the example, or `exactly`, which may leave a guard."""
        if isinstance(self.scale, float):
            return self.scale < 1
        return self.count < self.size if exactly else example(self.count - self.size) < 0

    def outside(self, network: Network) -> Table:
        """Which outputs lie outside the input."""
        return self._table(network, lambda at, index, scale: (at < 0) | (at > self.size - 1))

    def nearest(self, network: Network, rounding: str) -> Table:
        """The input that each output copies."""
        tolerance = _TIE_TOLERANCE if self.divides else 0

        def source(at: Symbol, index: Symbol, scale: Symbol) -> Symbol:
            below = call("floor", at)
            past_half = at - below - 0.5
            is_shrinking = self.scale < 1 if isinstance(self.scale, float) else scale < 1
            goes_up = {
                "floor": False,
                "ceil": at > below,
                "round_prefer_floor": past_half > tolerance,
                "round_prefer_ceil": past_half >= -tolerance,
                "ceil_if_shrinking": (at > below) & is_shrinking,
            }[rounding]
            return call("clip", (below + goes_up).cast("int32"), 0, self.size - 1)

        return self._table(network, source)

    def taps(
        self,
        network: Network,
        cubic_coefficient: float | None,
        antialias: bool,
        exclude_outside: bool,
        dtype: DataType,
    ) -> tuple[Table, Table]:
        """The sources and weights of each output: linear ones if there is no cubic coefficient."""
        reach = 1 if cubic_coefficient is None else 2
        reach, narrowing = self._widened(reach) if antialias else (reach, 1)
        last, taps = self.size - 1, 2 * reach

        def source(at: Symbol, index: Symbol) -> Symbol:
            return call("floor", at) + (index % taps - (reach - 1))

        def clipped_source(at: Symbol, index: Symbol, scale: Symbol) -> Symbol:
            below = call("floor", at).cast("int32").cast("int64")
            return call("clip", below + (index % taps - (reach - 1)), 0, last).cast("int32")

        def linear_weight(at: Symbol, index: Symbol, scale: Symbol) -> Symbol:
            below = call("floor", at)
            # From 2**24 on, `below + 1` may round to `below`.
            first = call("where", at == below, 1, below + 1 - at)
            return call("where", index % 2 == 0, first, at - below)

        def weight(at: Symbol, index: Symbol, scale: Symbol) -> Symbol:
            at = at.cast("float64")
            place = source(at, index)
            result = _kernel(abs(place - at) * narrowing, cubic_coefficient)
            return result * ((place >= 0) & (place <= last)) if exclude_outside else result

        sources = self._table(network, clipped_source, taps)
        is_plain = cubic_coefficient is None and not (antialias or exclude_outside)
        if is_plain and dtype is not DataType.FLOAT64:
            # Each of these weights takes one rounding, so a device needs no float64 for them.
            return sources, self._table(network, linear_weight, taps)
        weights = self._table(network, weight, taps)
        totals = weights.sum(1).reshape(-1, 1)
        return sources, tabulated(
            network, lambda each, total: each / call("where", total == 0, 1, total), weights, totals
        )

    def _widened(self, reach: int) -> tuple[int, Any]:
        """An antialiasing kernel's reach, and the factor of the distances that it is given."""
        if self.scale is None and holds_sizes((self.size, self.count)):
            ratio = quotient(self.count, self.size, DataType.FLOAT64)
            return largest(-(-reach * self.size // self.count), reach), call("min", ratio, 1)
        assert not isinstance(self.scale, Tensor)
        narrowing = min(self.scale or self.count / self.size, 1)
        return math.ceil(reach / narrowing), narrowing

    def _table(
        self,
        network: Network,
        entry: Callable[[Symbol, Symbol, Symbol], Symbol],
        columns: int | None = None,
    ) -> Table:
        """A table with a row for each output, from its position, the flat index and the scale."""

        def formula(*given: Symbol, index: Symbol) -> Symbol:
            if isinstance(self.scale, float):
                given = (as_symbol(self.scale).cast("float32"),)
            [scale] = given or [quotient(self.count, self.size)]
            row = index if columns is None else index // columns
            return entry(self._position(row.cast("float32"), scale), index, scale)

        operands = [self.scale] if isinstance(self.scale, Tensor) else []
        shape = (self.count,) if columns is None else (self.count, columns)
        return tabulated(network, formula, *operands, shape=shape)

    def _position(self, at: Symbol, scale: Symbol) -> Symbol:
        """Where output `at` lies in the input.

        The arithmetic is in float32 and in a fixed order, so that ties fall as they do in ONNX
        Runtime or in LiteRT.
        """
        size, count, last, (start, end) = self.size, self.count, self.size - 1, self.region
        is_single, gaps = equal(count, 1), largest(count - 1, 1)

        def unscaled(values: Symbol) -> Symbol:
            return values / scale if self.divides else values * quotient(size, count)

        match self.coordinates:
            case "asymmetric":
                return unscaled(at)
            case "tf_half_pixel_for_nn":
                return unscaled(at + 0.5)
            case "pytorch_half_pixel":
                return _chosen(is_single, at, unscaled(at + 0.5) - 0.5)
            case "half_pixel_symmetric" if self.divides:
                # Only the offset is in float32 here.
                offset = quotient(size, 2) * (1 - count / (scale * size))
                moved = (at.cast("float64") + 0.5) / scale + offset - 0.5
                return moved.cast("float32")
            case "align_corners":
                spread = at * last / gaps if self.divides else at * quotient(last, gaps)
                # In float32, `at * last / last` is not `at` on a long axis.
                return _chosen(equal(count, size), at, spread)
            case "tf_crop_and_resize":
                first = as_symbol(start).cast("float32")
                spread = first * last + at * (end - start) * last / gaps
                spread = _chosen(is_single, at + (first + end) * last / 2, spread)
                return _chosen(equal(count, size), at, spread) if self.region == (0, 1) else spread
        return unscaled(at + 0.5) - 0.5


def _chosen(condition: int, yes: Symbol, no: Symbol) -> Symbol:
    """`sizes.choose`, in a formula."""
    if type(condition) is Size:
        return call("where", condition, yes, no)
    return yes if condition else no


def _kernel(distance: Symbol, a: float | None) -> Symbol:
    """The weight at a distance: by Keys' cubic kernel with the coefficient `a`, or else linear."""
    if a is None:
        return call("max", 1 - distance, 0)
    near = (distance * (a + 2) + (-a - 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return call("where", distance <= 1, near, call("where", distance < 2, far, 0))
