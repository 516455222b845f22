"""Packs weights as [matrix][depth][filter], so that neighbouring work-items read side by side.

Every tile reads this one layout, so neither tuning nor another input size copies the weights again.
Integers keep their stored type, and the kernels subtract the zero points.
"""

from __future__ import annotations

from armpy import Tensor, TensorInfo, layers
from armpy_opencl.codegen.target import Target
from armpy_opencl.schedule.choices import NO_EPILOGUE
from armpy_opencl.schedule.common.packing import ProductPacker
from armpy_opencl.schedule.descriptors import GpuProductDescriptor

#: The filters in one vector.
GPU_LANES = 4


class GpuPacker(ProductPacker):
    def matrix_product(self) -> Tensor:
        self.broadcast_batches()
        return self.add_kernel(GpuProductDescriptor, self.weights, self.choice, self.zero_points)

    def convolution(self, geometry: layers.Convolution2dDescriptor) -> Tensor:
        filters, rows, columns, _ = self.weights.shape
        packed = _packed(self.weights.reshape(geometry.groups, filters // geometry.groups, -1))
        fields = self.choice, self.zero_points, geometry, (rows, columns)
        return self.add_kernel(GpuProductDescriptor, packed, *fields)

    def depthwise_weights(self) -> Tensor:
        return self.weights

    @staticmethod
    def block_columns(packed: Tensor) -> int:
        return packed.shape[-1]

    @staticmethod
    def reads_float16(target: Target) -> bool:
        return True

    @staticmethod
    def winograd_lanes(target: Target) -> int:
        """One, because a whole tile of vectors would not fit a work-item's registers."""
        return 1

    def winograd_products(self, x: Tensor, sums: TensorInfo) -> Tensor:
        positions, _, channels = x.shape
        packed = _packed(self.weights.reshape(positions, sums.shape[-1], channels))
        return x.apply(GpuProductDescriptor(sums, NO_EPILOGUE, 1, self.choice, (0, 0)), packed)


def _packed(weights: Tensor) -> Tensor:
    """From [matrix][filter][depth] to [matrix][depth][filter], in whole vectors of filters."""
    if missing := -weights.shape[1] % GPU_LANES:
        weights = weights.apply(layers.PadDescriptor(((0, 0), (0, missing), (0, 0))))
    return weights.transpose(0, 2, 1)
