"""Rewrites integer rescaling into fewer instructions that give the same bits.

A quantised layer adds a bias, multiplies and rounds, shifts and rounds again, clamps, and adds a
zero point. Once the constants are known, all but the clamp join one 64-bit multiply-add and one
shift:

    x + bias -> multiply_high -> rounding_shift -> clamp -> + zero point -> ReLU
    clamp(multiply_add_high(x, multiplier, addend) >> places)

The steps are walked in order. Constants that are added to an integer, or that clamp it, are held
back until some step needs its value. The bounds of every integer show where that cannot overflow.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from armpy import DataType, Network, Tensor, layers
from armpy.expressions import Expression, Symbol, as_symbol, call, inline, trace, typed
from armpy.layers.quantized.fixed_point import rounding_shift
from armpy.network import Layer, Uses, rewrite
from armpy.sizes import holds_sizes
from armpy.tensor import Array
from armpy_opencl.schedule.descriptors import EpilogueDescriptor

_INT32 = DataType.INT32
_LEAST, _MOST = _INT32.limits
_FITS_INT32 = (DataType.INT8, DataType.UINT8, DataType.INT16, DataType.UINT16, _INT32)
#: The steps that rescale `x`, as the quantised layers write them.
_RESCALING = typed(
    trace(lambda x, multiplier, right: rounding_shift(call("multiply_high", x, multiplier), right)),
    (_INT32,) * 3,
)

#: A whole number, or an int64 array with one for each channel.
Numbers = Any


def shorten_requantization(network: Network) -> None:
    """Rewrite each epilogue and elementwise layer that rescales by constants."""
    rewrite(network, _shortened)


def _shortened(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    descriptor, operands = layer.descriptor, list[Tensor | None](layer.inputs)
    if isinstance(descriptor, EpilogueDescriptor):
        expression, types = descriptor.epilogue, [descriptor.sums.dtype]
        factors, operands[: descriptor.factor_count] = (
            layer.inputs[: descriptor.factor_count],
            [None],
        )
    elif isinstance(descriptor, layers.ElementwiseDescriptor):
        expression, types, factors = descriptor.expression, [], []
    else:
        return None
    if not any(step.operation == "multiply_high" for step in expression.steps):
        return None
    types += [each.dtype for each in layer.inputs[len(factors) :]]
    rewriter = _Rewriter(typed(expression, tuple(types)), operands, _largest_sum(layer))
    if (found := rewriter.rewritten()) is None:
        return None
    expression, read = found
    if isinstance(descriptor, EpilogueDescriptor):
        descriptor = attrs.evolve(descriptor, epilogue=expression)
    else:
        descriptor = layers.ElementwiseDescriptor(expression, layer.outputs[0].shape)
    [result] = layer.network.add_layer(descriptor, *factors, *map(layer.network.to_tensor, read))
    return [result.reshape(*layer.outputs[0].shape)]


def _largest_sum(layer: Layer) -> int:
    """A bound on the magnitude of a product's int32 sums, or one that every int32 meets."""
    descriptor = layer.descriptor
    if not isinstance(descriptor, EpilogueDescriptor) or descriptor.dot == 1:
        return -_LEAST
    # Both factors have 8 bits, and each term of a sum has a byte or more of the packed weights.
    weights, filters = layer.inputs[1].info, descriptor.sums.shape[-1]
    if holds_sizes((*weights.shape, filters)):
        return -_LEAST
    return weights.nbytes // filters * 255 * 255


class _Rescaled(NamedTuple):
    """`x`, times `multiplier / 2**31` and rounded, then shifted right by `places` and rounded."""

    x: _Integer
    multiplier: Numbers
    places: Numbers


class _Integer(NamedTuple):
    """The int32 `min(max(core, floor), ceiling) + offset`, in which nothing overflows."""

    core: Symbol | _Rescaled
    #: The bounds of `core`.
    least: Numbers
    most: Numbers
    floor: Numbers = _LEAST
    ceiling: Numbers = _MOST
    offset: Numbers = 0

    @property
    def clamped_bounds(self) -> tuple[Numbers, Numbers]:
        """The bounds without `offset`."""
        least, most = (np.clip(each, self.floor, self.ceiling) for each in (self.least, self.most))
        return least, most

    @property
    def bounds(self) -> tuple[Numbers, Numbers]:
        least, most = self.clamped_bounds
        return least + self.offset, most + self.offset


def _fit(dtype: DataType, *numbers: Numbers) -> bool:
    low, high = dtype.limits
    return all(low <= np.min(each) and np.max(each) <= high for each in numbers)


class _Rewriter:
    """Rewrites one typed expression. Among its `operands`, None stands for a product's sums."""

    def __init__(
        self, expression: Expression, operands: Sequence[Tensor | None], largest_sum: int
    ) -> None:
        self._expression, self._steps = expression, expression.steps
        self._operands: list[Tensor | Array | None] = list(operands)
        self._largest_sum = largest_sum
        #: Each step's value as a symbol, if it has been written.
        self._symbols: dict[int, Symbol] = {}
        #: Each step's value, if it is an integer of which more than the type is known.
        self._integers: dict[int, _Integer] = {}

    def rewritten(self) -> tuple[Expression, list[Tensor | Array]] | None:
        """The new expression and its operands but the sums. None if nothing was gained."""
        readers = Counter(operand for step in self._steps for operand in step.operands)
        for at, step in enumerate(self._steps):
            if (integer := self._held_back(at)) is None:
                operands = [self._symbol(each) for each in step.operands]
                self._symbols[at] = Symbol(step.operation, operands, step.value, step.dtype)
                continue
            self._integers[at] = integer
            if readers[at] > 1:  # each reader would write the held-back steps again
                self._integers[at] = _Integer(self._written(integer), *integer.bounds)
        if not any(self._rescaling(at) for at in self._integers):
            return None
        result, count = self._symbol(len(self._steps) - 1), len(self._operands)
        whole = trace(lambda *_: result, count)
        read = {int(step.value) for step in whole.steps if step.operation == "input"}
        kept = [at for at, each in enumerate(self._operands) if at in read or each is None]

        def on_kept(*symbols: Symbol) -> Symbol:
            return inline(
                whole, [dict(zip(kept, symbols, strict=True)).get(at) for at in range(count)]
            )

        operands = (self._operands[at] for at in kept)
        return trace(on_kept, len(kept)), [each for each in operands if each is not None]

    # What is known of a step

    def _constant(self, at: int) -> Numbers | None:
        """A step's value, if it is a constant integer that varies along the last axis at most."""
        step = self._steps[at]
        if step.dtype not in _FITS_INT32:
            return None
        if step.operation == "constant":
            return np.int64(step.value)
        operand = self._operands[int(step.value)] if step.operation == "input" else None
        if not isinstance(operand, Tensor) or not operand.constant:
            return None
        if not operand.size or operand.size not in (1, *operand.shape[-1:]):
            return None
        return operand.constant.value.astype(np.int64).reshape(-1)

    def _integer(self, at: int) -> _Integer:
        if at in self._integers:
            return self._integers[at]
        step, (least, most) = self._steps[at], self._expression.type_of(at).limits
        if step.operation == "input" and self._operands[int(step.value)] is None:
            least, most = max(least, -self._largest_sum), min(most, self._largest_sum)
        core = self._symbols[at] if step.dtype is _INT32 else self._symbols[at].cast(_INT32)
        return _Integer(core, np.int64(least), np.int64(most))

    def _rescaling(self, at: int) -> tuple[int, Numbers, Numbers] | None:
        """The step that is rescaled, the multiplier and the places, if `at` ends a rescaling."""
        inputs: dict[float, int] = {}

        def matches(at: int, wanted_at: int) -> bool:
            step, wanted = self._steps[at], _RESCALING.steps[wanted_at]
            if wanted.operation == "input":
                return inputs.setdefault(wanted.value, at) == at
            is_alike = attrs.evolve(step, operands=wanted.operands) == wanted
            return is_alike and all(map(matches, step.operands, wanted.operands))

        if not matches(at, -1):
            return None
        multiplier, right = self._constant(inputs[1]), self._constant(inputs[2])
        if multiplier is None or right is None:
            return None
        is_usual = np.min(multiplier) >= 0 and 0 <= np.min(right) <= np.max(right) <= 30
        return (inputs[0], multiplier, right + 1) if is_usual else None

    # Holding constants back

    def _held_back(self, at: int) -> _Integer | None:
        """A step's value as an `_Integer`, or None if the step is to be written as it is."""
        step, dtype = self._steps[at], self._expression.type_of(at)
        if dtype not in _FITS_INT32 or not step.operands:
            return None
        first, last = step.operands[0], step.operands[-1]
        if step.operation == "cast" and self._expression.type_of(first) in _FITS_INT32:
            x = self._integer(first)
            return x if _fit(dtype, *x.bounds) else None
        if found := self._rescaling(at):
            return self._rescaled(self._integer(found[0]), *found[1:])
        if step.operation not in ("add", "sub", "max", "min", "shift_left"):
            return None
        if dtype is not _INT32 and first not in self._integers:
            return None
        x, number = self._integer(first), self._constant(last)
        if number is not None:
            result = self._with_constant(step.operation, x, number)
        elif step.operation in ("add", "sub"):
            result = self._sum(step.operation, x, self._integer(last))
        else:
            return None
        if result and _fit(_INT32, *result[1:]) and _fit(dtype, *result.bounds):
            return result
        return None

    def _with_constant(self, operation: str, x: _Integer, number: Numbers) -> _Integer | None:
        limit = number - x.offset
        match operation:
            case "add" | "sub":
                return x._replace(offset=x.offset + (number if operation == "add" else -number))
            case "min":
                return x._replace(ceiling=np.minimum(x.ceiling, limit))
            case "max":
                floor, ceiling = np.maximum(x.floor, limit), np.maximum(x.ceiling, limit)
                return x._replace(floor=floor, ceiling=ceiling)
        if not 0 <= np.min(number) <= np.max(number) <= 30:
            return None
        least, most = x.clamped_bounds
        shifted = self._clamped(x) << self._number(number)
        return _Integer(shifted, least << number, most << number, offset=x.offset << number)

    def _sum(self, operation: str, a: _Integer, b: _Integer) -> _Integer:
        (a_least, a_most), (b_least, b_most) = a.clamped_bounds, b.clamped_bounds
        core = call(operation, self._clamped(a), self._clamped(b))
        if operation == "add":
            return _Integer(core, a_least + b_least, a_most + b_most, offset=a.offset + b.offset)
        return _Integer(core, a_least - b_most, a_most - b_least, offset=a.offset - b.offset)

    def _rescaled(self, x: _Integer, multiplier: Numbers, places: Numbers) -> _Integer:
        least, most = ((each * multiplier) >> (31 + places) for each in x.bounds)
        return _Integer(_Rescaled(x, multiplier, places), least - 1, most + 2)

    # Writing steps

    def _symbol(self, at: int) -> Symbol:
        if at not in self._symbols:
            self._symbols[at] = self._written(self._integers[at]).cast(self._expression.type_of(at))
        return self._symbols[at]

    def _number(self, numbers: Numbers, dtype: DataType = _INT32) -> Symbol:
        """A constant of the expression or, if there is one for each channel, a new operand."""
        values = np.asarray(numbers).astype(dtype.numpy)
        if values.size == 1:
            return as_symbol(values.reshape(()))
        self._operands.append(values)
        return Symbol("input", value=len(self._operands) - 1)

    def _clamped(self, x: _Integer) -> Symbol:
        """The value without its offset."""
        return self._written(x._replace(offset=0))

    def _written(self, x: _Integer) -> Symbol:
        core, early = x.core, 0
        if isinstance(core, _Rescaled):
            # The offset joins the multiply-add if there is room for it above the shifted places.
            if np.max((np.abs(x.offset) + 1) << core.places) <= 2**30:
                early = x.offset
            core = self._multiplied(core, early, keeps_negatives=np.min(x.floor) < 0)
        if np.max(x.floor) > _LEAST:
            core = call("max", core, self._number(np.clip(x.floor + early, _LEAST, _MOST)))
        if np.min(x.ceiling) < _MOST:
            core = call("min", core, self._number(np.clip(x.ceiling + early, _LEAST, _MOST)))
        return core + self._number(x.offset) if np.any(x.offset - early) else core

    def _multiplied(self, rescaled: _Rescaled, offset: Numbers, keeps_negatives: bool) -> Symbol:
        """`rescaled + offset`. Unless it `keeps_negatives`, a negative result may be 1 too high.

        Two roundings in which ties go up are one: each adds its half before a single shift.
        """
        x, multiplier, places = rescaled
        first_half = x.offset * multiplier + 2**30
        second_half = (1 << (places - 1)) + (offset << places)
        if not keeps_negatives or np.min(x.bounds[0]) >= 0:
            addend = self._number(first_half + (second_half << 31), DataType.INT64)
            high = call("multiply_add_high", self._clamped(x), self._number(multiplier), addend)
            return high >> self._number(places - 1)
        if max(np.max(np.abs(each)) for each in (*x.bounds, *x.clamped_bounds)) >= 2**30:
            high = call("multiply_high", self._written(x), self._number(multiplier))
            return rounding_shift(high, self._number(places - 1)) + self._number(offset)
        # The second rounding sends a negative tie down, so it needs the whole result of the first.
        # Doubling moves that into the product's upper half.
        core, half = self._clamped(x), self._number(second_half)
        addend = self._number(2 * first_half + (second_half << 32), DataType.INT64)
        high = call("multiply_add_high", core + core, self._number(multiplier), addend)
        return (high - (high < half).cast(_INT32)) >> self._number(places)
