"""Sees any convolution or matrix product as a stack of plain matrix products."""

from __future__ import annotations

import math

import attrs

from armpy import DataType, TensorInfo, layers
from armpy_opencl.schedule.choices import WINOGRAD_SIZES, Anchor
from armpy_opencl.schedule.common.rounding import ceil_div


@attrs.frozen
class ProductSize:
    """`matrices` results of `rows` by `filters`, in which each value is a sum of `depth` terms."""

    dtype: DataType
    matrices: int
    rows: int
    filters: int
    depth: int
    #: False where a matrix product's second operand is computed, or differs across the batch.
    packed: bool = True

    @classmethod
    def of(
        cls, algorithm: str, anchor: Anchor, weights: TensorInfo, sums: TensorInfo
    ) -> ProductSize:
        rows, filters = math.prod(sums.shape[:-1]), sums.shape[-1]
        if isinstance(anchor, layers.BatchMatMulDescriptor):
            matrices = math.prod(sums.shape[:-2]) if math.prod(weights.shape[:-2]) > 1 else 1
            packed = matrices == 1 and weights.constant
            rows //= matrices or 1
            return cls(sums.dtype, matrices, rows, filters, weights.shape[-2], packed)
        if size := WINOGRAD_SIZES.get(algorithm):
            images, height, width, _ = sums.shape
            tiles = images * ceil_div(height, size) * ceil_div(width, size)
            return cls(sums.dtype, (size + 2) ** 2, tiles, filters, weights.shape[-1])
        groups = 1 if algorithm == "depthwise" else anchor.groups
        return cls(sums.dtype, groups, rows, filters // groups, math.prod(weights.shape[1:]))
