"""Quantised activations and other functions of one value, each rounded as LiteRT rounds it.

All but `abs` become a table, so that running one is a single lookup.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.quantized.arithmetic import by_rule
from armpy.layers.quantized.fixed_point import (
    multiplied_by_operand,
    rounding_shift,
    scaled,
    short_multiplier,
)
from armpy.layers.quantized.fixed_point_functions import inverse_root, inverse_root_exponent
from armpy.layers.quantized.int16_activations import interpolated, logistic, tanh
from armpy.layers.quantized.lookup_tables import by_lookup
from armpy.layers.quantized.scales import (
    centred,
    has_8_bits,
    is_symmetric_int16,
    rounded,
    saturated,
    scale_of,
    scale_ratio,
)
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo


def tflite_activation(
    name: str, formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo, coarse: bool
) -> Tensor | None:
    """The stored output of the function `name`, or None if LiteRT has no special way with it."""
    if name == "abs":
        return by_rule(lambda steps: scaled(abs(steps), scale_ratio(x.info, output)), [x], output)
    if has_8_bits(x.info, output):
        if name in ("elu", "exp", "gelu", "gelu_tanh", "log"):
            return _sampled(formula, x, output)
        if name == "rsqrt":
            return _rsqrt(x, output)
    return _coarse_curve(name, formula, x, output) if coarse else None


def _coarse_curve(
    name: str, formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo
) -> Tensor | None:
    """`tflite_activation` for the kernels that may be a step or more off the real result."""
    if name == "sqrt":
        return _truncated_root(x, output)
    if name == "hard_swish" and has_8_bits(x.info, output):
        return _hard_swish(x, output)
    if is_symmetric_int16(x.info, output):
        if name in ("exp", "gelu", "gelu_tanh", "log", "rsqrt"):
            return interpolated(formula, x, output)
        if name in ("sigmoid", "tanh") and scale_of(output) == 2**-15:
            return tanh(x) if name == "tanh" else logistic(x)
    return None


def _by_table(rule: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo) -> Tensor:
    """Tabulate a rule that maps the input's steps to the output's steps."""
    return by_lookup(lambda each: saturated(rule(centred(each, x.info)), output), [x])


def _sampled(formula: Callable[[Symbol], Symbol], x: Tensor, output: TensorInfo) -> Tensor:
    """Tabulate the formula in float32, as LiteRT does.

    It multiplies by the inverse of the output's scale. Dividing would round differently.
    """
    scale, inverse = scale_of(x.info), 1 / scale_of(output)

    def rule(steps: Symbol) -> Symbol:
        # Working in float64 gives the nearest float32, as a C library nearly always does.
        return rounded(formula((steps * scale).cast("float64")).cast("float32") * inverse)

    return _by_table(rule, x, output)


def _truncated_root(x: Tensor, output: TensorInfo) -> Tensor:
    """LiteRT's square root, which rounds towards zero."""
    scale, step = scale_of(x.info), scale_of(output)
    return _by_table(lambda steps: call("trunc", call("sqrt", steps * scale) / step), x, output)


def _rsqrt(x: Tensor, output: TensorInfo) -> Tensor:
    """`1 / sqrt(steps)` with 20 fractional bits, then rescaled. An input of zero saturates."""
    factor = 1 / (math.sqrt(scale_of(x.info)) * float(scale_of(output)))

    def rule(steps: Symbol) -> Symbol:
        exponent = inverse_root_exponent(steps) + 20
        root = multiplied_by_operand(steps * 0 + 1, inverse_root(steps), exponent)
        return call("where", steps > 0, scaled(root, factor / 2**20), 2**8)

    return _by_table(rule, x, output)


def _hard_swish(x: Tensor, output: TensorInfo) -> Tensor:
    """The input times a ramp that rises from 0 to 1 between -3 and 3, in 16-bit fixed point."""
    fine = scale_of(x.info) / 128
    gain, gain_exponent = map(int, short_multiplier(fine / scale_of(output)))
    slope, slope_exponent = map(int, short_multiplier(fine / np.float32(3 / 2**15)))

    def times(value: Symbol, multiplier: int) -> Symbol:
        return (value * multiplier + 2**14) >> 15

    def shifted(value: Symbol, exponent: int) -> Symbol:
        if exponent < 0:
            return rounding_shift(value, -exponent - 1)
        return call("clip", value << min(exponent, 15), *DataType.INT16.limits)

    def rule(steps: Symbol) -> Symbol:
        # As in LiteRT, the last place of a left shift is made after the multiplication. If the
        # earlier places saturate, this one then saturates too.
        early = max(slope_exponent - 1, 0)
        ramp = shifted(times(shifted(steps << 7, early), slope), slope_exponent - early)
        return shifted(((ramp + 2**15) >> 1) * times(steps << 7, gain) / 2**15, gain_exponent)

    return _by_table(rule, x, output)
