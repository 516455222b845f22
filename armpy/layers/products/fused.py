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
    """A convolution or matrix product whose result passes through an expression unstored.

    The first two inputs are the anchor's. The epilogue reads the anchor's result and then the
    remaining inputs, which broadcast to that result's shape.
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
