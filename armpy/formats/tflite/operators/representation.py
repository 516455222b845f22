"""Operators that change how values are stored."""

from __future__ import annotations

import numpy as np

from armpy.errors import ModelError
from armpy.expressions import call
from armpy.formats.tflite.operators.node import Node
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor


@operator("DENSIFY")
def densify(node: Node, x: Tensor) -> Tensor:
    """Sparse tensors are already dense once they are read."""
    return x


@operator("BITCAST")
def bitcast(node: Node, x: Tensor) -> Tensor:
    """A narrower type adds a last axis, and a wider one uses it up."""
    dtype = node.output.dtype
    if dtype.itemsize > x.dtype.itemsize:
        return x.bitcast(dtype).reshape(*x.shape[:-1])
    return (x if dtype.itemsize == x.dtype.itemsize else x[..., None]).bitcast(dtype)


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
