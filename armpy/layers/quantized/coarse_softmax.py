"""LiteRT's own softmax and log-softmax, for layers with `coarse` set.

They sum in 32 bits with few fractional ones, so in a long row they are several steps off. Each
kernel is made for one quantisation of its output, and the functions return None for any other.
"""

from __future__ import annotations

import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.quantized.fixed_point import rounding_shift, scaled, split_scale, within_int32
from armpy.layers.quantized.fixed_point_functions import bit_length, logarithm, reciprocal
from armpy.layers.quantized.gemmlowp_functions import exp_below_zero
from armpy.layers.quantized.int16_activations import HIGHEST, LOWEST, interpolation_table
from armpy.layers.quantized.lookup_tables import table_entries
from armpy.layers.quantized.scales import (
    covers_range,
    has_8_bits,
    is_symmetric_int16,
    saturated,
    scale_of,
)
from armpy.network import Tensor
from armpy.tensor import Array, TensorInfo

#: The integer bits of the argument of `exp`, and those of the sum of the exponentials.
_EXPONENT_BITS, _SUM_BITS = 5, 12
#: A floor of -24 for a log-softmax, which prevents overflow. The output saturates at -16 anyway.
_NEGLIGIBLE = -24 << (31 - _EXPONENT_BITS)


def coarse_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor | None:
    """The stored output. It must cover 0 to 1 for an 8-bit input, and -1 to 1 for an int16 one."""
    if beta <= 0:
        return None
    if is_symmetric_int16(x.info, output) and covers_range(output, span=2, zero_at=0.5):
        return interpolated_softmax(x, beta, axis) if x.shape[axis] <= 2**16 else None
    if not (has_8_bits(x.info) and covers_range(output, span=1, zero_at=0)):
        return None
    _, powers, total = _powers(x, _exponents(x.info, beta), axis)
    places = 31 - 8 * output.dtype.itemsize

    def share(power: Symbol, inverse: Symbol, total: Symbol) -> Symbol:
        right = bit_length(total) - (32 - _SUM_BITS) + places
        product = call("multiply_high", power, inverse)
        return saturated(rounding_shift(product, call("min", right - 1, 31)), output)

    return powers.map(share, total.map(reciprocal), total)


def coarse_log_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor | None:
    """The stored output, for 8-bit tensors and a `beta` of 1. It must cover -16 to 0."""
    if not (beta == 1 and has_8_bits(x.info, output) and covers_range(output, span=16, zero_at=1)):
        return None
    exponents = _exponents(x.info, 1)
    gaps, _, total = _powers(x, exponents, axis)

    def difference(exponent: Symbol, log: Symbol) -> Symbol:
        steps = rounding_shift(call("max", exponent, _NEGLIGIBLE + log) - log, 21)
        return saturated(steps, output)

    return table_entries(exponents.astype(np.int32), gaps).map(difference, total.map(logarithm))


def _exponents(x: TensorInfo, beta: float) -> Array:
    """The fixed-point argument of `exp`, for each distance from a row's largest value.

    A distance so large that it could overflow gets the lowest int32, and counts for nothing.
    """
    one = 2 ** (31 - _EXPONENT_BITS)
    factor = float(np.clip(beta * float(scale_of(x)) * one, 1, 2**31 - 1))
    multiplier, left = (int(each) for each in split_scale(factor / 4))
    distances = np.arange(256, dtype=np.int64) << (left + 2)
    kept = distances <= (2**_EXPONENT_BITS - 1) * one
    return np.where(kept, (2**30 - distances * kept * multiplier) >> 31, -(2**31))


def _powers(x: Tensor, exponents: Array, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each value's distance from the row's largest, its exponential, and the sum of those."""
    gaps = x.map(lambda each, top: top.cast("int32") - each, x.stored().max([axis], True))
    table = exp_below_zero(exponents, _EXPONENT_BITS, 31) * (exponents > -(2**31))
    powers = table_entries(np.where(exponents < 0, table, 2**31 - 1).astype(np.int32), gaps)
    terms = powers.map(lambda each: rounding_shift(each, _SUM_BITS - 1).cast("int64"))
    return gaps, powers, terms.sum([axis], True).map(within_int32)


def interpolated_softmax(x: Tensor, beta: float, axis: int) -> Tensor:
    """LiteRT's int16 softmax, stored with a scale of `2**-15`.

    One table gives the exponentials, of which none is below `exp(-10)`. Another gives the
    reciprocal of their sum.
    """
    ratio = float(scale_of(x.info)) * beta / (10 / (HIGHEST - LOWEST))
    exponents = x.map(
        lambda each, top: (
            call("clip", scaled(each.cast("int32") - top, ratio), -(2**16 - 1), 0) + HIGHEST
        ),
        x.stored().max([axis], True),
    )
    powers = table_entries(interpolation_table(np.exp, -10, 0, 2), exponents).cast("int32")
    total = powers.sum([axis], True)
    # Find the sum's leading bit from the exponent of a float32. Dropping the 8 lowest bits first
    # makes the conversion exact.
    places = total.map(lambda each: ((each >> 8).cast("float32").bitcast("int32") >> 23) - 119)

    def table_index(total: Symbol, top: Symbol) -> Symbol:
        """The 16 bits after the sum's leading one, rounded, and moved into the range of int16."""
        leading = (((total << (30 - top)) >> 13) + 1) >> 1
        return call("min", leading - 3 * 2**15, HIGHEST)

    fraction = total.map(table_index, places)
    reciprocal = table_entries(interpolation_table(lambda t: 1 / (1 + t), 0, 1, 2), fraction)

    def share(power: Symbol, factor: Symbol, top: Symbol) -> Symbol:
        return call("min", (((power * factor) >> (top - 1)) + 1) >> 1, HIGHEST).cast("int16")

    return powers.map(share, reciprocal, places)
