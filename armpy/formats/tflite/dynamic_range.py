"""Dynamic-range quantisation: float activations with 8-bit weights.

LiteRT's "hybrid" kernels round the activations to 8 bits before they multiply. So do the `integer_`
functions here, whose weights take a quarter of the memory of floats. The `rounded_` functions serve
the other cases. They round in the same way, but return floats, so the product runs in float. If the
operands are not of this kind, they return the activations unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.formats.tflite.narrow_weights import is_narrow, noting_narrow
from armpy.network import Tensor
from armpy.tensor import DataType

#: So many products of centred 8-bit integers have a sum that fits in int32.
_MOST_INTEGER_DEPTH = 1 << 16


def real_weights(weights: Tensor) -> Tensor:
    """The weights as floats.

    The first dynamic-range models declared their symmetric int8 weights as uint8, so uint8 is read
    as int8. With a zero point other than 0, the bytes could be either, and are refused.
    """
    if weights.dtype is DataType.UINT8 and (quantization := weights.info.quantization):
        if np.any(quantization.zero_point):
            raise UnsupportedError(
                "uint8 weights with a zero point other than 0 have no defined meaning beside "
                "float activations; quantise them to int8"
            )
        weights = weights.stored().bitcast(DataType.INT8).labelled(quantization)
    return noting_narrow(weights.decoded(), weights)


def refuse_unsigned(x: Tensor, weights: Tensor) -> None:
    """Refuse uint8 weights in an operator that never had them beside float activations."""
    if x.dtype.is_float and weights.dtype is DataType.UINT8:
        raise UnsupportedError(
            "uint8 weights have no defined meaning beside float activations; quantise them to int8"
        )


def sums_in_integers(x: Tensor, weights: Tensor, filter_axis: int, bias: Tensor | None) -> bool:
    """Whether floats meet constant int8 weights that have at most one scale for each filter."""
    quantization = weights.info.quantization
    is_plain = x.dtype is DataType.FLOAT32 and weights.dtype is DataType.INT8
    if not (is_plain and quantization and weights.constant and _is_hybrid(x, weights)):
        return False
    filters = weights.shape[filter_axis]
    return (
        (quantization.axis is None or quantization.axis % weights.rank == filter_axis)
        and not (is_narrow(weights) or np.any(quantization.zero_point))
        and weights.size // filters <= _MOST_INTEGER_DEPTH
        and (bias is None or bias.size == filters)
    )


def integer_product(
    rows: Tensor, weights: Tensor, filter_axis: int, bias: Tensor | None, asymmetric: bool
) -> Tensor:
    """Multiply two matrices for which `sums_in_integers` holds. Each row has its own range."""
    filters = weights.stored().transpose(1, 0) if filter_axis else weights.stored()
    layer = layers.BatchMatMulDescriptor(transpose_y=True, zero_points=(0, 0))
    return _scaled_sums(layer, rows, filters, weights, bias, asymmetric)


def integer_convolution(
    layer: layers.Convolution2dDescriptor,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    asymmetric: bool,
) -> Tensor:
    """Convolve operands for which `sums_in_integers` holds. Each image has its own range.

    The layer has no padding, whose level only a run would know.
    """
    layer = attrs.evolve(layer, zero_points=(0, 0))
    return _scaled_sums(layer, x, weights.stored(), weights, bias, asymmetric)


def _scaled_sums(
    layer: layers.Descriptor,
    x: Tensor,
    filters: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    asymmetric: bool,
) -> Tensor:
    """Apply a layer to the levels of `x` and to `filters`, the integers of `weights`."""
    axes = tuple(range(1, x.rank))
    levels_for, extremes = _range(x, axes, asymmetric)

    def of_levels(part: Callable[[_Levels], Symbol]) -> Tensor:
        return extremes[0].map(lambda *each: part(levels_for(*each)), *extremes[1:])

    # These come before the sums, so that a backend can apply them as it stores each sum.
    step = of_levels(lambda levels: levels.step)
    zero = of_levels(lambda levels: levels.zero.cast(DataType.INT32)) if asymmetric else None
    levels = x.map(lambda x, *each: levels_for(*each).of(x).cast(DataType.INT8), *extremes)
    sums = levels.apply(layer, filters)
    if zero is not None:
        sums = sums - zero * filters.cast(DataType.INT32).sum(axes)
    assert weights.info.quantization
    scales = x.network.add_constant(np.array(weights.info.quantization.scale, np.float32, ndmin=1))
    result = sums.cast(DataType.FLOAT32) * scales * step
    return result if bias is None else result + bias.decoded().reshape(bias.size)


def rounded_rows(x: Tensor, weights: Tensor, asymmetric: bool, axis: int = -1) -> Tensor:
    """Round each vector along `axis` to 8 bits within its own range."""
    if not _is_hybrid(x, weights) or x.rank < -axis:
        return x
    return _rounded(x, (axis,), asymmetric)


def rounded_flat_rows(x: Tensor, weights: Tensor, asymmetric: bool, is_blockwise: bool) -> Tensor:
    """Like `rounded_rows`, for `x` cut into rows that are as long as those of the weights.

    Blockwise weights come as floats, and LiteRT always rounds asymmetrically beside them.
    """
    is_hybrid = _is_hybrid(x, weights) or (is_blockwise and x.dtype.is_float)
    if not is_hybrid or weights.rank != 2 or x.size % weights.shape[1]:
        return x
    rows = x.reshape(-1, weights.shape[1])
    return _rounded(rows, (1,), asymmetric or is_blockwise).reshape(*x.shape)


def rounded_images(x: Tensor, weights: Tensor, asymmetric: bool = True) -> Tensor:
    """Round each image of the batch to 8 bits within its own range."""
    if not _is_hybrid(x, weights) or x.rank != 4:
        return x
    return _rounded(x, (1, 2, 3), asymmetric)


def scales_differ(weights: Tensor) -> bool:
    quantization = weights.info.quantization
    return quantization is not None and bool(np.ptp(quantization.scale))


def _is_hybrid(x: Tensor, weights: Tensor) -> bool:
    narrow = weights.info.quantization is not None and weights.dtype.itemsize == 1
    return x.dtype.is_float and narrow and x.size > 0 and weights.size > 0


class _Levels(NamedTuple):
    """The 8-bit integers that stand for a range of values. They are held as floats."""

    step: Symbol
    #: The level of 0.
    zero: Any
    #: Gives a value's level.
    of: Callable[[Symbol], Symbol]


def _range(
    x: Tensor, axes: tuple[int, ...], asymmetric: bool
) -> tuple[Callable[..., _Levels], list[Tensor]]:
    """A function that gives the levels, and the extremes along `axes` that it takes."""
    if asymmetric:
        return _asymmetric, [x.min(axes, True), x.max(axes, True)]
    return _symmetric, [x.map(np.abs).max(axes, True)]


def _rounded(x: Tensor, axes: tuple[int, ...], asymmetric: bool) -> Tensor:
    levels_for, extremes = _range(x, axes, asymmetric)

    def rounded(value: Symbol, *extremes: Symbol) -> Symbol:
        levels = levels_for(*extremes)
        return (levels.of(value) - levels.zero if asymmetric else levels.of(value)) * levels.step

    return x.map(rounded, *extremes)


def _symmetric(largest: Symbol) -> _Levels:
    largest = _usable(largest)
    return _Levels(largest / 127, 0, lambda value: call("round_away", value * (127 / largest)))


def _asymmetric(low: Symbol, high: Symbol) -> _Levels:
    """The 256 levels span the values and zero, and zero is one of them."""
    low, high = call("min", low, 0), call("max", high, 0)
    step = _usable(high - low) / 255
    zero = call("round_away", -128 - low / step)

    def level_of(value: Symbol) -> Symbol:
        return call("min", call("max", call("round_away", zero + value * (1 / step)), -128), 127)

    return _Levels(step, zero, level_of)


def _usable(span: Symbol) -> Symbol:
    """Replace a range that is too small to divide by with 1, which rounds its values to zero."""
    return call("where", span < 256 * np.finfo(np.float32).tiny, 1, span)
