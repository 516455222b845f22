"""The expansion that all products share, for a bias and for quantised or 16-bit values."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.layers.descriptor import are_plain, on_decoded_values
from armpy.layers.quantized.products import quantized_product
from armpy.network import Tensor
from armpy.network.descriptor import Infos, expansion
from armpy.network.primitives.product import ProductDescriptor
from armpy.tensor import DataType


@expansion.register(ProductDescriptor)
def expand_product(
    layer: ProductDescriptor, inputs: Sequence[Tensor], outputs: Infos
) -> Sequence[Tensor] | None:
    """Take one step towards the basic form. The output's channels must be its last axis."""
    x, weights, *bias = inputs
    if x.dtype is DataType.FLOAT64 and weights.info.quantization:
        return [x.apply(layer, weights.decoded().cast(x.dtype), *bias)]
    if layer.zero_points is None and not are_plain(inputs):
        exact = quantized_product(layer, inputs, outputs[0])
        return on_decoded_values(layer, inputs, outputs) if exact is None else [exact]
    if bias:
        return [x.apply(layer, weights) + bias[0]]
    if not (x.size and weights.size):
        return [x.network.fill(outputs[0], 0)]
    return None
