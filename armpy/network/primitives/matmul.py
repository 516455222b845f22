"""The product of matrices."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Infos
from armpy.network.primitives.product import ProductDescriptor
from armpy.tensor import Shape, TensorInfo


def swap_last_two(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


@attrs.frozen
class BatchMatMulDescriptor(ProductDescriptor):
    """Multiplies the matrices in the last two axes, broadcasting the axes before them.

    An optional third input is a bias per column. The basic form has no transposes and no bias,
    and also takes two tensors of one 32-bit or 64-bit integer type, whose sums wrap.
    """

    input_counts = (2, 3)
    filter_axis = -1

    transpose_x: bool = False
    transpose_y: bool = False

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, y = inputs[:2]
        if min(x.rank, y.rank) < 2:
            raise self.error(f"inputs have rank 2 or more, not {x} and {y}")
        left = swap_last_two(x.shape) if self.transpose_x else x.shape
        right = swap_last_two(y.shape) if self.transpose_y else y.shape
        if left[-1] != right[-2]:
            raise self.error(f"the inner sizes of {left} and {right} differ")
        shape = (*self.broadcast(left[:-2], right[:-2]), left[-2], right[-1])
        wide_integers = x.dtype is y.dtype and x.dtype.is_integer and x.dtype.itemsize >= 4
        plain = not (self.zero_points or x.quantization or y.quantization)
        if wide_integers and plain and len(inputs) == 2:
            return [TensorInfo(shape, x.dtype)]
        return [self.product_info(inputs, shape, right[-1])]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return not (self.transpose_x or self.transpose_y) and super().is_basic(inputs, outputs)
