"""The base of layers that are defined on real numbers, and take quantised ones by decoding them."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos, RealTypedDescriptor
from armpy.tensor import TensorInfo


@attrs.frozen
class RealValuedDescriptor(RealTypedDescriptor):
    """The base of layers on real numbers, which gives them their quantised and 16-bit forms.

    A subclass overrides `infer`, and either overrides `expand_plain` or has a workload for float32.
    Quantised and 16-bit inputs are decoded to float32 before either sees them, and the results are
    encoded as the outputs require. If an output is quantised, the caller may choose any
    quantisation for it.

    Examples:
        >>> import attrs
        >>> from armpy.layers.descriptor import RealValuedDescriptor
        >>> @attrs.frozen
        ... class HalveDescriptor(RealValuedDescriptor):
        ...     def infer(self, inputs):
        ...         self.require_real(*inputs)
        ...         return [inputs[0].with_shape(inputs[0].shape)]
        ...
        ...     def expand_plain(self, inputs, outputs):
        ...         return [inputs[0] / 2]
        >>> armpy.run_layer(HalveDescriptor(), np.float16([1, 3]), backend="CpuRef").tolist()
        [0.5, 1.5]
    """

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """Decode the inputs, compute on plain numbers, and encode the outputs."""
        if are_plain(inputs):
            return self.expand_plain(inputs, outputs)
        return on_decoded_values(self, inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """Build the outputs from simpler layers, for inputs that are neither quantised nor 16-bit.

        Args:
            inputs: The layer's input tensors.
            outputs: The shape and type that each result must have.

        Returns:
            One tensor for each output, or None if the layer needs a workload of its own.
        """
        return None


def are_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether none of the tensors is quantised or holds 16-bit floats."""
    return not any(each.info.quantization or each.dtype.is_half for each in tensors)


def on_decoded_values(layer: Descriptor, inputs: Sequence[Tensor], outputs: Infos) -> list[Tensor]:
    """Apply the layer to the inputs' real values, and encode the results as `outputs` describe."""
    results = inputs[0].network.add_layer(layer, *(each.decoded() for each in inputs))
    return [result.encoded(info) for result, info in zip(results, outputs, strict=True)]


def output_along_axes(
    layer: RealValuedDescriptor, x: TensorInfo, axes: Sequence[int]
) -> list[TensorInfo]:
    """`infer` for a layer that works along these axes of one real input, and keeps its shape."""
    layer.require_real(x)
    layer.axes_of(axes, x.rank)
    return [x.with_shape(x.shape)]
