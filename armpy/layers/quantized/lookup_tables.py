"""Curved functions of quantised values, worked out on the host so that no device rounds them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy.expressions import Symbol, evaluate, trace, typed
from armpy.layers.quantized.fixed_point import centred, rounded, saturated, scale_of
from armpy.network import Tensor
from armpy.tensor import Array, TensorInfo

_POWER_PLACES = 30
_LOG_PLACES = 16


def picked(table: Array, indices: Tensor) -> Tensor:
    return indices.network.to_tensor(table).take(indices)


def looked_up(function: Callable[..., Symbol], inputs: Sequence[Tensor]) -> Tensor:
    """`function` of the stored values of one input of up to 16 bits, or of two of 8."""
    types = tuple(x.dtype for x in inputs)
    # Negative values come last, where Gather looks for a negative index.
    values = [np.arange(256**dtype.itemsize).astype(dtype.numpy) for dtype in types]
    table = evaluate(typed(trace(function, len(inputs)), types), np.meshgrid(*values)).ravel()
    if len(inputs) == 1:
        return picked(table, inputs[0].stored())
    pairs = inputs[0].map(
        lambda a, b: a.bitcast("uint8").cast("int32") + (b.bitcast("uint8").cast("int32") << 8),
        inputs[1],
    )
    return picked(table, pairs)


def tabulated(
    formula: Callable[..., Symbol], inputs: Sequence[Tensor], output: TensorInfo
) -> Tensor:
    """`looked_up` for a formula of the real values."""

    def on_stored(*stored: Symbol) -> Symbol:
        reals = (
            centred(value, x.info).cast("float32") * scale_of(x.info)
            for value, x in zip(stored, inputs, strict=True)
        )
        return saturated(rounded(formula(*reals) / scale_of(output)), output)

    return looked_up(on_stored, inputs).labelled(output.quantization)


def integer_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor:
    """Each fixed-point power over their exact sum."""
    _, powers, total = _powers(x, beta, axis)
    steps_in_one = min(1 / float(scale_of(output)), 2.0**29)
    places = min(30 - int(np.frexp(steps_in_one)[1]), 40) + 1
    factor = round(steps_in_one * 2**places)

    def share(power: Symbol, whole: Symbol) -> Symbol:
        return saturated(
            (power.cast("int64") * factor / whole + 2 ** (places - 1)) >> places, output
        )

    return powers.map(share, total).labelled(output.quantization)


def integer_log_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor:
    """The sum's logarithm comes from its exponent, and a table over its leading bits."""
    gaps, _, total = _powers(x, beta, axis)
    unit, entries = 2**_LOG_PLACES / float(scale_of(output)), 2**_LOG_PLACES

    def fixed(real: Any) -> Array:
        return np.asarray(np.rint(np.minimum(real * unit, 2.0**50)), np.int64)

    leading = total.map(lambda each: each.cast("float32").bitcast("int32") >> (23 - _LOG_PLACES))
    fraction = picked(fixed(np.log1p(np.arange(entries) / entries)), leading & (entries - 1))

    def difference(gap: Symbol, bits: Symbol, rest: Symbol) -> Symbol:
        doublings = (bits >> _LOG_PLACES).cast("int64") - (127 + _POWER_PLACES)
        below = gap.cast("int64") * slope + rest
        return saturated((entries // 2 - below - doublings * log_two) >> _LOG_PLACES, output)

    slope, log_two = min(int(fixed(_slope(x, beta))), 2**40), int(fixed(np.log(2)))
    return gaps.map(difference, leading, fraction).labelled(output.quantization)


def integer_log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The real result, with its axes kept."""
    total = _powers(x, 1, *axes)[2].cast("float32") / 2**_POWER_PLACES
    whole, rest = of_binary_parts(np.log, total)
    # Unlike a product, a quotient cannot be fused with the sum.
    peak = x.stored().max(axes, True).map(lambda top: centred(top, x.info) / (1 / scale_of(x.info)))
    return peak + (whole + rest)


def of_binary_parts(function: Callable[[Array], Array], x: Tensor) -> tuple[Tensor, Tensor]:
    """`function` of a float32's signed power of two, and of its significand to 16 places."""
    bits, entries = x.bitcast("int32"), 2**_LOG_PLACES
    powers = (np.arange(512, dtype=np.uint32) << 23).view(np.float32).astype(np.float64)
    with np.errstate(all="ignore"):
        coarse = function(powers).astype(np.float32)
        fine = function(1 + (np.arange(entries) + 0.5) / entries).astype(np.float32)
    return picked(coarse, bits >> 23), picked(fine, (bits >> (23 - _LOG_PLACES)) & (entries - 1))


def _slope(x: Tensor, beta: float) -> float:
    return abs(beta) * float(scale_of(x.info))


def _powers(x: Tensor, beta: float, *axes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each value's steps from the one with the largest power, its own power, and their sum."""
    peak = x.stored().reduce("max" if beta >= 0 else "min", axes, True)
    gaps = x.map(lambda each, top: abs(top.cast("int32") - each), peak)
    table = np.exp(-_slope(x, beta) * np.arange(256**x.dtype.itemsize))
    powers = picked(np.rint(table * 2**_POWER_PLACES).astype(np.int32), gaps)
    return gaps, powers, powers.cast("int64").sum(axes, True)
