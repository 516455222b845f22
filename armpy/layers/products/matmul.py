"""The expansion of the primitive BatchMatMul, which turns its transposes into layers."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.products.product import expand_product
from armpy.network import Tensor
from armpy.network.descriptor import Infos, expansion
from armpy.network.primitives.matmul import BatchMatMulDescriptor, swap_last_two


def _transposed(matrix: Tensor) -> Tensor:
    return matrix.transpose(*swap_last_two(tuple(range(matrix.rank))))


@expansion.register(BatchMatMulDescriptor)
def expand_matmul(
    layer: BatchMatMulDescriptor, inputs: Sequence[Tensor], outputs: Infos
) -> Sequence[Tensor] | None:
    if not (layer.transpose_x or layer.transpose_y):
        return expand_product(layer, inputs, outputs)
    x, y, *bias = inputs
    x = _transposed(x) if layer.transpose_x else x
    y = _transposed(y) if layer.transpose_y else y
    plain = attrs.evolve(layer, transpose_x=False, transpose_y=False)
    return [x.apply(plain, y, *bias, output=outputs[0])]
