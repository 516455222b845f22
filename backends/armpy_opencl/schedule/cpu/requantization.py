"""Rewrites the arithmetic of quantised layers into fewer instructions that give the same bits.

A TFLite layer adds a bias, multiplies and rounds, shifts and rounds again, clamps, and adds a zero
point. Once the constants are known, all but the clamp join one 64-bit multiply-add and one shift:

    clamp(multiply_add_high(sums, multiplier, addend) >> places)

An ONNX layer divides a float by the output's scale, rounds it, adds the zero point and saturates.
Where the float is known to be finite, that needs no division and no test for NaN.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import attrs
import numpy as np

from armpy import DataType, Network, Tensor, layers
from armpy.expressions import Expression, Step, Symbol, call, inline, trace, typed
from armpy.layers.quantized.fixed_point import rounding_shift
from armpy.network import Layer, Uses, rewrite
from armpy.sizes import holds_sizes, same
from armpy.tensor import Array
from armpy_opencl.schedule.cpu.bounded_integers import Bounded, BoundedWriter, Numbers, fit
from armpy_opencl.schedule.descriptors import EpilogueDescriptor

#: The short forms pay only on a target that has instructions for these.
NEEDED_OPERATIONS = ("multiply_add_high", "fused_multiply_add")

_INT32, _FLOAT32 = DataType.INT32, DataType.FLOAT32
_NARROW = (DataType.INT8, DataType.UINT8, DataType.INT16, DataType.UINT16)
_FITS_INT32 = (*_NARROW, _INT32)
#: The steps that rescale `x`, as the quantised layers write them.
_RESCALING = typed(
    trace(lambda x, multiplier, right: rounding_shift(call("multiply_high", x, multiplier), right)),
    (_INT32,) * 3,
)
#: A float of up to `_MOST_ROUNDED` is rounded when this is added, and ends up in the lowest bits.
_ROUNDER, _MOST_ROUNDED = np.float32(1.5 * 2**23), 2**22
_ROUNDER_BITS = np.int64(_ROUNDER.view(np.int32))
#: Floats up to this, and their products and quotients by one another, are far from overflowing.
_MODERATE = 2.0**60


def shorten_requantization(network: Network) -> None:
    """Rewrite each epilogue and elementwise layer that rescales or quantises by constants."""
    rewrite(network, _shortened)


def _shortened(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    descriptor, output = layer.descriptor, layer.outputs[0]
    if isinstance(descriptor, EpilogueDescriptor):
        expression, first, sums = descriptor.epilogue, descriptor.factor_count, [descriptor.sums]
    elif isinstance(descriptor, layers.ElementwiseDescriptor):
        expression, first, sums = descriptor.expression, 0, []
    else:
        return None
    if not any(
        step.operation in ("multiply_high", "round", "round_away") for step in expression.steps
    ):
        return None
    factors, operands = layer.inputs[:first], layer.inputs[first:]
    expression = typed(
        expression, tuple(each.dtype for each in (*sums, *(x.info for x in operands)))
    )
    rewriter = _Rewriter(expression, [None] * len(sums) + operands, _largest_sum(layer))
    if (found := rewriter.rewritten()) is None:
        return None
    expression, read = found
    if isinstance(descriptor, EpilogueDescriptor):
        descriptor = attrs.evolve(descriptor, epilogue=expression)
    else:
        descriptor = layers.ElementwiseDescriptor(expression, output.shape)
    [result] = layer.network.add_layer(descriptor, *factors, *map(layer.network.to_tensor, read))
    return [result.reshape(*output.shape)]


def _largest_sum(layer: Layer) -> int:
    """A bound on the magnitude of a product's int32 sums, or one that every int32 meets."""
    descriptor = layer.descriptor
    if not isinstance(descriptor, EpilogueDescriptor) or descriptor.dot == 1:
        return 2**31
    # Both factors have 8 bits, and each term of a sum has a byte or more of the packed weights.
    weights, filters = layer.inputs[1].info, descriptor.sums.shape[-1]
    if holds_sizes((*weights.shape, filters)):
        return 2**31
    return weights.nbytes // filters * 255 * 255


class _Rewriter:
    """Rewrites one typed expression. Among its `operands`, None stands for a product's sums."""

    def __init__(
        self, expression: Expression, operands: Sequence[Tensor | None], largest_sum: int
    ) -> None:
        self._steps, self._type_of = expression.steps, expression.type_of
        self._operands, self._largest_sum = operands, largest_sum
        self._writer = BoundedWriter(operands)
        #: By step: its value as written, its value as a bounded integer, and a float's bound.
        self._symbols: dict[int, Symbol] = {}
        self._integers: dict[int, Bounded] = {}
        self._magnitudes: dict[int, float] = {}
        self._has_gained = False

    def rewritten(self) -> tuple[Expression, list[Tensor | Array]] | None:
        """The new expression and its operands but the sums. None if nothing was gained."""
        readers = Counter(operand for step in self._steps for operand in step.operands)
        for at, step in enumerate(self._steps):
            if integer := self._as_bounded(at):
                # Each of several readers would write the held-back steps again.
                self._integers[at] = self._writer.settled(integer) if readers[at] > 1 else integer
                continue
            operands = [self._symbol(each) for each in step.operands]
            self._symbols[at] = Symbol(step.operation, operands, step.value, step.dtype)
            if step.dtype is _FLOAT32 and (magnitude := self._magnitude(at)) <= _MODERATE:
                self._magnitudes[at] = magnitude
        return self._finished(self._symbol(len(self._steps) - 1)) if self._has_gained else None

    def _finished(self, result: Symbol) -> tuple[Expression, list[Tensor | Array]]:
        """Drop the operands that are no longer read."""
        operands = self._writer.operands
        whole = trace(lambda *_: result, len(operands))
        read = {step.value for step in whole.steps if step.operation == "input"}
        kept = [at for at, each in enumerate(operands) if at in read or each is None]

        def on_kept(*symbols: Symbol) -> Symbol:
            by_position = dict(zip(kept, symbols, strict=True))
            return inline(whole, [by_position.get(at, result) for at in range(len(operands))])

        return trace(on_kept, len(kept)), [x for at in kept if (x := operands[at]) is not None]

    def _symbol(self, at: int) -> Symbol:
        if at not in self._symbols:
            value, dtype = self._writer.value(self._integers[at]), self._type_of(at)
            self._symbols[at] = value if dtype is _INT32 else value.cast(dtype)
        return self._symbols[at]

    def _constant(self, at: int) -> Numbers | None:
        """A step's value, if it is a constant that varies along the last axis at most."""
        step = self._steps[at]
        if step.operation == "constant" and not holds_sizes(step.value):
            value = np.asarray(step.value, self._type_of(at).numpy)
        elif step.operation == "input" and (x := self._operands[int(step.value)]) is not None:
            if not x.constant or not x.size or not same(math.prod(x.shape[:-1]), 1):
                return None
            value = x.constant.value.reshape(-1)
        else:
            return None
        value = value[0] if value.shape == (1,) else value[()]
        return value.astype(np.int64) if step.dtype in _FITS_INT32 else value

    # Integers

    def _integer(self, at: int, may_wrap: bool = False) -> Bounded:
        """The value of a step that fits an int32. Its bounds hold unless it `may_wrap`."""
        if x := self._integers.get(at):
            return x if may_wrap or fit(_INT32, *x.bounds) else self._writer.settled(x)
        step, (least, most) = self._steps[at], self._type_of(at).limits
        if step.operation == "input" and self._operands[int(step.value)] is None:
            least, most = max(least, -self._largest_sum), min(most, self._largest_sum)
        core = self._symbols[at] if step.dtype is _INT32 else self._symbols[at].cast(_INT32)
        return Bounded(core, np.int64(least), np.int64(most))

    def _as_bounded(self, at: int) -> Bounded | None:
        """None if the step is to be written as it is."""
        step, dtype = self._steps[at], self._type_of(at)
        if dtype not in _FITS_INT32 or not step.operands:
            return None
        source = self._type_of(step.operands[0])
        if step.operation == "cast":
            if source is _FLOAT32 and dtype in _NARROW:
                return self._quantized(step.operands[0], dtype)
            result = self._integer(step.operands[0]) if source in _FITS_INT32 else None
        elif dtype is _INT32 or step.operands[0] in self._integers:
            result = self._rescaled(at) or self._arithmetic(step)
        else:
            return None
        if not result or not fit(_INT32, result.floor, result.ceiling, result.offset):
            return None
        return result if dtype is _INT32 or fit(dtype, *result.bounds) else None

    def _arithmetic(self, step: Step) -> Bounded | None:
        first, last, name = step.operands[0], step.operands[-1], step.operation
        if name not in ("add", "sub", "max", "min", "shift_left"):
            return None
        number = self._constant(last)
        if name in ("add", "sub"):
            x = self._integer(first, may_wrap=True)
            if number is None:
                return self._writer.sum(name, x, self._integer(last, may_wrap=True))
            return x.plus(number if name == "add" else -number)
        if number is None:
            return None
        x = self._integer(first)
        if name == "shift_left":
            return self._writer.shifted_left(x, number) if _are_places(number) else None
        return x.at_least(number) if name == "max" else x.at_most(number)

    def _rescaled(self, at: int) -> Bounded | None:
        """The step's value, if it is the last of a rescaling by constants."""
        inputs: dict[float, int] = {}

        def matches(at: int, wanted_at: int) -> bool:
            step, wanted = self._steps[at], _RESCALING.steps[wanted_at]
            if wanted.operation == "input":
                return inputs.setdefault(wanted.value, at) == at
            return (
                (step.operation, step.dtype) == (wanted.operation, wanted.dtype)
                and step.value == wanted.value
                and all(map(matches, step.operands, wanted.operands))
            )

        if not matches(at, -1):
            return None
        multiplier, right = self._constant(inputs[1]), self._constant(inputs[2])
        if multiplier is None or right is None or multiplier.min() < 0 or not _are_places(right):
            return None
        self._has_gained = True
        return self._integer(inputs[0]).rescaled(multiplier, right + 1)

    # Floats

    def _magnitude(self, at: int) -> float:
        """A bound on a float32 step, short of its roundings. It is infinite or NaN if unknown."""
        step = self._steps[at]
        if (constant := self._constant(at)) is not None:
            return float(np.abs(constant).max())
        if step.operation == "cast" and self._type_of(step.operands[0]) in _FITS_INT32:
            return float(max(np.abs(each).max() for each in self._integer(step.operands[0]).bounds))
        sizes = [self._magnitudes.get(each, math.inf) for each in step.operands]
        match step.operation:
            case "add" | "sub":
                return sum(sizes)
            case "max" | "min":
                return max(sizes)
            case "mul":
                return math.prod(sizes)
            case "div" if (divisor := self._moderate_divisor(step)) is not None:
                return sizes[0] / float(divisor.min())
        return math.inf

    def _moderate_divisor(self, division: Step) -> Numbers | None:
        divisor = self._constant(division.operands[1])
        if divisor is None or not 1 / _MODERATE <= divisor.min() <= divisor.max() <= _MODERATE:
            return None
        return divisor

    def _quantized(self, at: int, dtype: DataType) -> Bounded | None:
        """A float32 step as `dtype`, if it is a rounded value plus a constant zero point."""
        step = self._steps[at]
        zero: Numbers | None = np.float32(0)
        if step.operation == "add":
            step, zero = self._steps[step.operands[0]], self._constant(step.operands[1])
        if step.operation not in ("round", "round_away") or zero is None:
            return None
        if not (fit(dtype, zero) and np.all(zero % 1 == 0)):
            return None
        source = step.operands[0]
        x, magnitude = self._quotient(source), self._magnitudes.get(source, math.inf)
        if step.operation == "round_away":
            x = call("round_away", x)
        if magnitude == math.inf:
            x = call("where", call("is_nan", x), self._writer.number(-zero, _FLOAT32), x)
        if magnitude > _MOST_ROUNDED / 2:
            x = call("clip", x, np.float32(-_MOST_ROUNDED), np.float32(_MOST_ROUNDED))
        self._has_gained = True
        bits = (x + _ROUNDER).bitcast(_INT32)
        whole = Bounded(bits, _ROUNDER_BITS - _MOST_ROUNDED, _ROUNDER_BITS + _MOST_ROUNDED)
        low, high = dtype.limits
        return whole.plus(zero.astype(np.int64) - _ROUNDER_BITS).at_least(low).at_most(high)

    def _quotient(self, at: int) -> Symbol:
        """A step that is about to be rounded, without a slow division if it can do without.

        A product by the divisor's inverse, corrected once by its exact remainder, is the correctly
        rounded quotient unless something overflows, or is so small that it rounds to 0 anyway.
        """
        step = self._steps[at]
        if step.operation != "div" or at not in self._magnitudes:
            return self._symbols[at]
        x, divisor = self._symbols[step.operands[0]], self._moderate_divisor(step)
        assert divisor is not None
        inverse, negated = (self._writer.number(each, _FLOAT32) for each in (1 / divisor, -divisor))
        estimate = x * inverse
        remainder = call("fused_multiply_add", estimate, negated, x)
        return call("fused_multiply_add", remainder, inverse, estimate)


def _are_places(numbers: Numbers) -> bool:
    return bool(numbers.min() >= 0 and numbers.max() <= 30)
