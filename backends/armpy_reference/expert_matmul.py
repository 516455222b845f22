"""ExpertMatMul, one expert after another."""

from __future__ import annotations

import numpy as np

from armpy import TensorInfo, layers
from armpy.tensor import Array
from armpy_reference import block_quantized
from armpy_reference.movement import checked_indices


def expert_product(
    layer: layers.ExpertMatMulDescriptor, output: TensorInfo, x: Array, picks: Array, *stored: Array
) -> Array:
    experts = len(stored[0])
    picks = checked_indices(picks, experts, layer.kind) % experts
    x = np.broadcast_to(x, (*picks.shape, x.shape[2]))
    result = np.empty(output.shape, np.float32)
    for expert in np.unique(picks):
        rows, matrix = x[picks == expert], [each[expert] for each in stored]
        if layer.bits:
            product = layers.BlockQuantizedMatMulDescriptor(layer.bits, layer.block_size)
            info = TensorInfo((len(rows), output.shape[2]))
            result[picks == expert] = block_quantized.product(product, info, rows, *matrix)
        else:
            result[picks == expert] = rows @ matrix[0].astype(np.float32, copy=False).T
    return result
