"""A product together with the elementwise layers that follow it."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.expressions import Expression
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.tensor import TensorInfo


@attrs.frozen
class FusedDescriptor(Descriptor):
    """A convolution or matrix product, and the elementwise layers after it, as one layer.

    The optimizer makes these, so that a backend need not store the product. The first two inputs
    are those of the anchor. Any others are read by the epilogue, and must broadcast to the
    product's shape. The one output is the epilogue's result.

    Attributes:
        anchor: The convolution or matrix product, without a bias.
        epilogue: An expression whose first input is the product, and whose other inputs are this
            layer's from the third on.

    Raises:
        InvalidLayerError: If the anchor or the epilogue refuses its inputs, or the epilogue's
            result has a larger shape than the product.
    """

    input_counts = (2, None)

    anchor: Descriptor
    epilogue: Expression

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [product] = self.anchor.resolve_outputs(inputs[:2])
        [result] = ElementwiseDescriptor(self.epilogue).resolve_outputs([product, *inputs[2:]])
        if result.shape != product.shape:
            raise self.error(f"the epilogue widens {product} to {result}")
        return [result]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return self.anchor.is_basic(inputs[:2], self.anchor.infer(inputs[:2]))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        product = inputs[0].apply(self.anchor, inputs[1])
        return [product.apply(ElementwiseDescriptor(self.epilogue), *inputs[2:])]
