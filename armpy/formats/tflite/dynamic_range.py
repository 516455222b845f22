"""Dynamic-range quantisation: float activations with 8-bit weights.

LiteRT's "hybrid" kernels round the activations to 8 bits before they multiply. The `rounded_`
functions here round them in the same way, but return floats, so the product runs in float. If the
operands are not of this kind, they return the activations unchanged.
"""

from __future__ import annotations

import numpy as np

from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.formats.tflite.narrow_weights import noting_narrow
from armpy.network import Tensor
from armpy.tensor import DataType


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


def _rounded(x: Tensor, axes: tuple[int, ...], asymmetric: bool) -> Tensor:
    if asymmetric:
        return x.map(_asymmetric, x.min(axes, True), x.max(axes, True))
    return x.map(_symmetric, x.map(np.abs).max(axes, True))


def _symmetric(value: Symbol, largest: Symbol) -> Symbol:
    largest = _usable(largest)
    return call("round_away", value * (127 / largest)) * (largest / 127)


def _asymmetric(value: Symbol, low: Symbol, high: Symbol) -> Symbol:
    """The 256 levels span the values and zero, and zero is one of them."""
    low, high = call("min", low, 0), call("max", high, 0)
    scale = _usable(high - low) / 255
    zero = call("round_away", -128 - low / scale)
    level = call("round_away", zero + value * (1 / scale))
    return (call("min", call("max", level, -128), 127) - zero) * scale


def _usable(span: Symbol) -> Symbol:
    """Replace a range that is too small to divide by with 1, which rounds its values to zero."""
    return call("where", span < 256 * np.finfo(np.float32).tiny, 1, span)
