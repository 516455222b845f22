"""LiteRT's softmax, log-softmax and L2 normalisation, whose short sums lose steps in long rows.

Each is made for one quantisation of its output, and gives None for any other.
"""

from __future__ import annotations

import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.quantized.fixed_point import (
    centred,
    halved_away,
    multiplied_by_operand,
    saturated,
    scale_of,
    split_scale,
    zero_of,
)
from armpy.layers.quantized.gate_tables import exp_below_zero
from armpy.layers.quantized.integer_curves import has_8_bits
from armpy.layers.quantized.integer_functions import (
    bit_length,
    inverse_root,
    inverse_root_exponent,
    logarithm,
    reciprocal,
)
from armpy.layers.quantized.interpolated_curves import interpolated_softmax, is_symmetric_int16
from armpy.layers.quantized.lookup_tables import picked
from armpy.network import Tensor
from armpy.tensor import Array, DataType, TensorInfo

_EXPONENT_BITS, _SUM_BITS = 5, 12
#: Stands for the exponents that are left out. It is -24, which saturates a logarithm.
_NEGLIGIBLE = -24 << (31 - _EXPONENT_BITS)


def _covers(output: TensorInfo, span: float, zero_at: float) -> bool:
    """Whether the output's values cover `span`, with zero this far along, from 0 to 1."""
    (low, high), count = output.dtype.limits, 256**output.dtype.itemsize
    zero = min(low + zero_at * count, high)
    return zero_of(output) == zero and abs(scale_of(output) * count / span - 1) <= 1e-3


def coarse_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor | None:
    if beta <= 0:
        return None
    if is_symmetric_int16(x.info, output) and _covers(output, span=2, zero_at=0.5):
        return interpolated_softmax(x, beta, axis) if x.shape[axis] <= 2**16 else None
    if not (has_8_bits(x.info) and _covers(output, span=1, zero_at=0)):
        return None
    _, powers, total = _powers(x, _exponents(x.info, beta), axis)
    places = 31 - 8 * output.dtype.itemsize

    def share(power: Symbol, inverse: Symbol, total: Symbol) -> Symbol:
        right = bit_length(total) - (32 - _SUM_BITS) + places
        product = call("multiply_high", power, inverse)
        return saturated(halved_away(product, call("min", right - 1, 31)), output)

    return powers.map(share, total.map(reciprocal), total)


def coarse_log_softmax(x: Tensor, beta: float, axis: int, output: TensorInfo) -> Tensor | None:
    if not (beta == 1 and has_8_bits(x.info, output) and _covers(output, span=16, zero_at=1)):
        return None
    exponents = _exponents(x.info, 1)
    gaps, _, total = _powers(x, exponents, axis)

    def difference(exponent: Symbol, log: Symbol) -> Symbol:
        steps = halved_away(call("max", exponent, _NEGLIGIBLE + log) - log, 21)
        return saturated(steps, output)

    return picked(exponents.astype(np.int32), gaps).map(difference, total.map(logarithm))


def coarse_l2_normalized(x: Tensor, axis: int, output: TensorInfo) -> Tensor | None:
    """The int8 kernel folds the factor of 128 into the exponent, and so rounds differently."""
    if not (has_8_bits(x.info, output) and _covers(output, span=2, zero_at=0.5)):
        return None
    squares = x.map(lambda each: centred(each, x.info).cast("int64") ** 2).sum([axis], True)
    total = squares.map(_within_int32)
    early = 7 if x.dtype is DataType.UINT8 else 0

    def quotient(each: Symbol, multiplier: Symbol, exponent: Symbol) -> Symbol:
        steps = centred(each, x.info) << early
        return saturated(multiplied_by_operand(steps, multiplier, exponent + 7 - early), output)

    return x.map(quotient, total.map(inverse_root), total.map(inverse_root_exponent))


def _exponents(x: TensorInfo, beta: float) -> Array:
    """For each distance from the row's largest value. Those that could overflow are left out."""
    one = 2 ** (31 - _EXPONENT_BITS)
    factor = float(np.clip(beta * float(scale_of(x)) * one, 1, 2**31 - 1))
    multiplier, left = (int(each) for each in split_scale(factor / 4))
    distances = np.arange(256, dtype=np.int64) << (left + 2)
    kept = distances <= (2**_EXPONENT_BITS - 1) * one
    return np.where(kept, (2**30 - distances * kept * multiplier) >> 31, -(2**31))


def _powers(x: Tensor, exponents: Array, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each value's distance from the largest, its power, and their sum with 12 integer bits."""
    gaps = x.map(lambda each, top: top.cast("int32") - each, x.stored().max([axis], True))
    table = exp_below_zero(exponents, _EXPONENT_BITS, 31) * (exponents > -(2**31))
    powers = picked(np.where(exponents < 0, table, 2**31 - 1).astype(np.int32), gaps)
    terms = powers.map(lambda each: halved_away(each, _SUM_BITS - 1).cast("int64"))
    return gaps, powers, terms.sum([axis], True).map(_within_int32)


def _within_int32(total: Symbol) -> Symbol:
    return call("min", total, 2**31 - 1).cast("int32")
