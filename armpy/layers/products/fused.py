"""A product together with the elementwise layers that follow it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

import attrs

from armpy.expressions import Expression
from armpy.layers.products.block_quantized import BlockQuantizedMatMulDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.tensor import TensorInfo

_Input = TypeVar("_Input")


@attrs.frozen
class FusedDescriptor(Descriptor):
    """A convolution or matrix product, and the elementwise layers after it, as one layer.

    The optimizer makes these, so that a backend need not store the product. The first inputs are
    those of the anchor: two, or all that a block-quantised product takes. Any others are read by
    the epilogue, and must broadcast to the product's shape. The one output is the epilogue's
    result.

    Attributes:
        anchor: The convolution or matrix product, without a bias.
        epilogue: An expression whose first input is the product, and whose other inputs are this
            layer's after those of the anchor.

    Raises:
        InvalidLayerError: If the anchor or the epilogue refuses its inputs, or the epilogue's
            result has a larger shape than the product.
    """

    input_counts = (2, None)

    anchor: Descriptor
    epilogue: Expression

    def split_inputs(self, inputs: Sequence[_Input]) -> tuple[Sequence[_Input], Sequence[_Input]]:
        """Divide the inputs into the anchor's and the epilogue's."""
        count = 2
        if isinstance(self.anchor, BlockQuantizedMatMulDescriptor):  # its zero points are optional
            count = max(len(inputs) - self.epilogue.input_count + 1, 0)
        return inputs[:count], inputs[count:]

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        factors, operands = self.split_inputs(inputs)
        [product] = self.anchor.resolve_outputs(factors)
        [result] = ElementwiseDescriptor(self.epilogue).resolve_outputs([product, *operands])
        if result.shape != product.shape:
            raise self.error(f"the epilogue widens {product} to {result}")
        return [result]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        factors, _ = self.split_inputs(inputs)
        return self.anchor.is_basic(factors, self.anchor.infer(factors))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        (x, *weights), operands = self.split_inputs(inputs)
        product = x.apply(self.anchor, *weights)
        return [product.apply(ElementwiseDescriptor(self.epilogue), *operands)]
