"""Operators between real values and quantised integers."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import call
from armpy.formats.tflite.narrow_weights import noting_narrow
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor


@operator("QUANTIZE")
def quantize(node: Node, x: Tensor) -> Tensor:
    if node.output.quantization is None:
        raise ModelError("its output has no scale")
    return x.apply(layers.QuantizeDescriptor(node.output.dtype, node.output.quantization))


@operator("DEQUANTIZE")
def dequantize(node: Node, x: Tensor) -> Tensor:
    if x.dtype.is_integer and x.info.quantization is None:
        raise ModelError("its input has no scale")
    if x.info.quantization is None:
        return x.decoded()
    return noting_narrow(x.apply(layers.DequantizeDescriptor()), x)


@operator("FAKE_QUANT")
def fake_quant(
    node: Node, x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Tensor:
    """The range moves so that zero is one of its levels. A narrow range has one level fewer."""
    if not (min < max and 2 <= num_bits <= 16):
        raise ModelError(f"{num_bits} bits cannot cover the range from {min} to {max}")
    top = 2**num_bits - 1 - narrow_range
    scale = np.float32(max - min) / top
    zero = np.floor(np.clip(-min / scale, 0, top) + 0.5)
    low, high = -zero * scale, (top - zero) * scale
    return x.map(
        lambda v: call("round_away", (np.clip(v, low, high) - low) * (1 / scale)) * scale + low
    )
