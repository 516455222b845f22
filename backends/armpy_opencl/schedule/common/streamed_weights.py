"""Finds the products that spend their time reading weights, and the narrowest exact type for those.

A decoder multiplies one row by more weights than any cache holds. Its checkpoint is mostly float16
or bfloat16, even where the exported file says float32. Stored in 16 bits again, the weights take
half as long to read, and the results keep every bit.
"""

from __future__ import annotations

import math

import numpy as np

from armpy import DataType, Network, layers
from armpy.network import Constant, Layer
from armpy.network.constant_folding import view_of
from armpy.sizes import holds_sizes
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.schedule.common.constant_views import float32_slices

#: Fewer weights than this may stay in the last-level cache from run to run.
LEAST_STREAMED_BYTES = 64 << 20
#: With more rows, the multiply-adds take longer than the reading.
STREAMED_ROWS = 8
#: If none of a model's first matrices fits 16 bits, the others are not read to find out.
TRIED_MATRICES = 4


def weight_matrix(layer: Layer) -> Constant | None:
    """The weights, if the layer multiplies by one constant float32 matrix."""
    parts = split_product(layer.descriptor)
    if not parts or not isinstance(parts[0], layers.BatchMatMulDescriptor):
        return None
    weights = layer.inputs[1]
    return weights.constant if weights.dtype is DataType.FLOAT32 and weights.rank == 2 else None


def streamed_products(network: Network) -> set[Layer]:
    """The float32 products that may have few rows, if their weights together outgrow the caches."""

    def may_have_few_rows(layer: Layer) -> bool:
        rows = math.prod(layer.inputs[0].shape[:-1])
        return holds_sizes(rows) or rows <= STREAMED_ROWS

    found = {x for x in network.layers if weight_matrix(x) and may_have_few_rows(x)}
    total = sum(weights.info.nbytes for weights in {layer.inputs[1] for layer in found})
    return found if total >= LEAST_STREAMED_BYTES else set()


def narrowest_exact_type(matrix: Constant, reads_float16: bool) -> DataType:
    """float16 is tried only for a kernel that `reads_float16` with an instruction."""
    values = view_of(matrix)
    if not any(np.any(part.view(np.uint32) & 0xFFFF) for [part] in float32_slices(values)):
        return DataType.BFLOAT16
    with np.errstate(all="ignore"):
        if reads_float16 and all(
            np.array_equal(part.astype(np.float16), part) for [part] in float32_slices(values)
        ):
            return DataType.FLOAT16
    return DataType.FLOAT32
