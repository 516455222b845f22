"""The base of layers that are defined on real numbers, and take quantised ones by decoding them."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos, RealTypedDescriptor
from armpy.tensor import TensorInfo


@attrs.frozen
class RealValuedDescriptor(RealTypedDescriptor):
    """A layer on real numbers, whose quantised and 16-bit forms expand to its float32 one."""

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """Decode the inputs, compute on plain numbers, and encode the outputs."""
        if are_plain(inputs):
            return self.expand_plain(inputs, outputs)
        return on_decoded_values(self, inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """`expand` for inputs that are neither quantised nor 16-bit floats."""
        return None


def are_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether none is quantised or a 16-bit float."""
    return not any(each.info.quantization or each.dtype.is_half for each in tensors)


def on_decoded_values(layer: Descriptor, inputs: Sequence[Tensor], outputs: Infos) -> list[Tensor]:
    """Apply the layer to the inputs' real values, and store its results as the outputs are."""
    results = inputs[0].network.add_layer(layer, *(each.decoded() for each in inputs))
    return [result.encoded(info) for result, info in zip(results, outputs, strict=True)]


def output_along_axes(
    layer: RealValuedDescriptor, x: TensorInfo, axes: Sequence[int]
) -> list[TensorInfo]:
    layer.require_real(x)
    layer.axes_of(axes, x.rank)
    return [x.with_shape(x.shape)]
