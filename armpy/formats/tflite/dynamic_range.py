"""Operators with float activations and quantised weights, as LiteRT's hybrid kernels see them.

Rounded activations are float again, and so is the product that reads them. Other operands pass
unchanged.
"""

from __future__ import annotations

import numpy as np

from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.network import Tensor
from armpy.tensor import DataType


def real_weights(weights: Tensor) -> Tensor:
    """The first dynamic-range models declared their symmetric int8 weights as uint8.

    With a zero point, the bytes could be either: LiteRT refuses them or takes them for int8.
    """
    if weights.dtype is DataType.UINT8 and (quantization := weights.info.quantization):
        if np.any(quantization.zero_point):
            raise UnsupportedError(
                "uint8 weights with a zero point other than 0 have no defined meaning beside "
                "float activations; quantise them to int8"
            )
        weights = weights.stored().bitcast(DataType.INT8).labelled(quantization)
    return weights.decoded()


def refuse_unsigned(x: Tensor, weights: Tensor) -> None:
    """For the operators that became hybrid only once weights were declared as int8."""
    if x.dtype.is_float and weights.dtype is DataType.UINT8:
        raise UnsupportedError(
            "uint8 weights have no defined meaning beside float activations; quantise them to int8"
        )


def rounded_rows(x: Tensor, weights: Tensor, asymmetric: bool, axis: int = -1) -> Tensor:
    """Each vector along `axis` has a range of its own."""
    if not _is_hybrid(x, weights) or x.rank < -axis:
        return x
    return _rounded(x, (axis,), asymmetric)


def rounded_flat_rows(x: Tensor, weights: Tensor, asymmetric: bool) -> Tensor:
    """The rows are as long as those of the weights, whatever the shape of `x`."""
    if not _is_hybrid(x, weights) or weights.rank != 2 or x.size % weights.shape[1]:
        return x
    return _rounded(x.reshape(-1, weights.shape[1]), (1,), asymmetric).reshape(*x.shape)


def rounded_images(x: Tensor, weights: Tensor, asymmetric: bool = True) -> Tensor:
    """Each image of the batch has a range of its own."""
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
    """A span of zero, or one whose steps have no finite inverse, rounds everything to zero."""
    return call("where", span < 256 * np.finfo(np.float32).tiny, 1, span)
