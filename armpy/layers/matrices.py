"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from armpy.layers.descriptor import Infos
from armpy.layers.products import ProductDescriptor
from armpy.tensor import Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


def _swapped(shape: Shape) -> Shape:
    return (*shape[:-2], shape[-1], shape[-2])


def _transposed(matrix: Tensor) -> Tensor:
    return matrix.transpose(*_swapped(tuple(range(matrix.rank))))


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
        left = _swapped(x.shape) if self.transpose_x else x.shape
        right = _swapped(y.shape) if self.transpose_y else y.shape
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

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if not (self.transpose_x or self.transpose_y):
            return super().expand(inputs, outputs)
        x, y, *bias = inputs
        x = _transposed(x) if self.transpose_x else x
        y = _transposed(y) if self.transpose_y else y
        plain = attrs.evolve(self, transpose_x=False, transpose_y=False)
        return [x.apply(plain, y, *bias, output=outputs[0])]


@attrs.frozen
class FullyConnectedDescriptor(ProductDescriptor):
    """Multiplies by `[inputs, outputs]` weights, or their transpose, and adds an optional bias.

    The input is read as rows of the weights' input size, and the output has rank 2.
    """

    input_counts = (2, 3)

    transpose_weights: bool = False

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, weights = inputs[:2]
        if weights.rank != 2:
            raise self.error(f"weights have rank 2, not {weights}")
        depth, units = _swapped(weights.shape) if self.transpose_weights else weights.shape
        if not depth or x.size % depth:
            raise self.error(f"{x} cannot be read as rows of {depth}, which {weights} needs")
        return [self.product_info(inputs, (x.size // depth, units), units)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, weights, *bias = inputs
        fields = attrs.asdict(self, recurse=False)
        product = BatchMatMulDescriptor(transpose_y=fields.pop("transpose_weights"), **fields)
        rows = x.reshape(-1, weights.shape[int(self.transpose_weights)])
        return [rows.apply(product, weights, *bias, output=outputs[0])]
