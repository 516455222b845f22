"""Softmax, log-softmax and log-sum-exp of quantised values, within a step of the real result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from armpy.expressions import Symbol
from armpy.layers.quantized.lookup_tables import LOG_PLACES, of_binary_parts, table_entries
from armpy.layers.quantized.scales import centred, saturated, scale_of
from armpy.network import Tensor
from armpy.tensor import Array, TensorInfo

#: The fractional bits of an exponential. The largest is 1, so each fits an int32.
_POWER_PLACES = 30


def integer_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor:
    """Divide each exponential, which a table gives in fixed point, by the exact sum of them all."""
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
    """Subtract the logarithm of the sum of exponentials from each value, in fixed point.

    The sum is converted to float32. Its logarithm is its exponent times `log(2)`, plus a table's
    entry for its leading fraction bits.
    """
    gaps, _, total = _powers(x, beta, axis)
    unit, entries = 2**LOG_PLACES / float(scale_of(output)), 2**LOG_PLACES

    def fixed(real: Any) -> Array:
        return np.asarray(np.rint(np.minimum(real * unit, 2.0**50)), np.int64)

    leading = total.map(lambda each: each.cast("float32").bitcast("int32") >> (23 - LOG_PLACES))
    fraction = table_entries(fixed(np.log1p(np.arange(entries) / entries)), leading & (entries - 1))

    def difference(gap: Symbol, bits: Symbol, rest: Symbol) -> Symbol:
        doublings = (bits >> LOG_PLACES).cast("int64") - (127 + _POWER_PLACES)
        below = gap.cast("int64") * slope + rest
        return saturated((entries // 2 - below - doublings * log_two) >> LOG_PLACES, output)

    slope, log_two = min(int(fixed(_slope(x, beta))), 2**40), int(fixed(np.log(2)))
    return gaps.map(difference, leading, fraction).labelled(output.quantization)


def integer_log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`log(sum(exp(x)))` in float32, with the axes kept."""
    total = _powers(x, 1, *axes)[2].cast("float32") / 2**_POWER_PLACES
    whole, rest = of_binary_parts(np.log, total)
    # Divide by the inverse of the scale: a device could fuse a multiplication with the addition
    # below, and would then round differently from other devices.
    peak = x.stored().max(axes, True).map(lambda top: centred(top, x.info) / (1 / scale_of(x.info)))
    return peak + (whole + rest)


def _slope(x: Tensor, beta: float) -> float:
    return abs(beta) * float(scale_of(x.info))


def _powers(x: Tensor, beta: float, *axes: int) -> tuple[Tensor, Tensor, Tensor]:
    """The terms of a softmax: `gaps`, `exp(-slope * gaps)` in fixed point, and the sum of those.

    A gap is a value's distance, in steps, from the value whose exponential is the largest.
    """
    peak = x.stored().reduce("max" if beta >= 0 else "min", axes, True)
    gaps = x.map(lambda each, top: abs(top.cast("int32") - each), peak)
    table = np.exp(-_slope(x, beta) * np.arange(256**x.dtype.itemsize))
    powers = table_entries(np.rint(table * 2**_POWER_PLACES).astype(np.int32), gaps)
    return gaps, powers, powers.cast("int64").sum(axes, True)
