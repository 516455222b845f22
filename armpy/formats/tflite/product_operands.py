"""Prepares the weights and the bias of a convolution or a matrix product."""

from __future__ import annotations

import numpy as np

from armpy.formats.tflite import dynamic_range
from armpy.formats.tflite.tensors import SMALLEST_SCALE
from armpy.network import Tensor
from armpy.tensor import Quantization


def product_operands(
    x: Tensor, weights: Tensor, bias: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Make the operands all real, or all quantised."""
    bias = None if bias is None else bias.reshape(bias.size)
    if x.dtype.is_float:
        return x, dynamic_range.real_weights(weights), None if bias is None else bias.decoded()
    if bias is not None and x.info.quantization and weights.info.quantization:
        # The bias is added to the integer sums, so its own scale, if it has one, does not count.
        scale = np.outer(x.info.quantization.scale, weights.info.quantization.scale).squeeze()
        axis = 0 if scale.ndim else None
        bias = bias.labelled(Quantization(np.maximum(scale, SMALLEST_SCALE), 0, axis))
    return x, weights, bias


def zero_int32_bias(weights: Tensor) -> Tensor:
    """A stand-in for an absent bias, since the bias's type chooses how int16 sums are rounded."""
    return weights.network.add_constant(np.zeros(weights.shape[0], np.int32))
