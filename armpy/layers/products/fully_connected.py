"""The FullyConnected layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.matmul import BatchMatMulDescriptor, swap_last_two
from armpy.network.primitives.product import ProductDescriptor
from armpy.tensor import TensorInfo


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
        depth, units = swap_last_two(weights.shape) if self.transpose_weights else weights.shape
        if not depth or x.size % depth:
            raise self.error(f"{x} cannot be read as rows of {depth}, which {weights} needs")
        return [self.product_info(inputs, (x.size // depth, units), units)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, weights, *bias = inputs
        fields = attrs.asdict(self, recurse=False)
        product = BatchMatMulDescriptor(transpose_y=fields.pop("transpose_weights"), **fields)
        rows = x.reshape(-1, weights.shape[int(self.transpose_weights)])
        return [rows.apply(product, weights, *bias, output=outputs[0])]
