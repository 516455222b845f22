"""Concat and Stack, which join several tensors into one."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.expressions import call
from armpy.layers.quantized.lookup_tables import by_lookup
from armpy.layers.quantized.scales import is_narrow, saturated, scale_of, zero_of
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.reshape import ReshapeDescriptor
from armpy.tensor import TensorInfo


@attrs.frozen
class ConcatDescriptor(Descriptor):
    """Joins one or more inputs along an axis that they already have.

    Quantised inputs are converted to the output's quantisation.

    Attributes:
        axis: The axis to join along.

    Raises:
        InvalidLayerError: If the axis is out of range, or the inputs differ in type or in the size
            of another axis.

    Examples:
        >>> layer = armpy.layers.ConcatDescriptor(axis=0)
        >>> armpy.run_layer(layer, np.int32([1, 2]), np.int32([3]), backend="CpuRef").tolist()
        [1, 2, 3]
    """

    input_counts = (1, None)

    axis: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        first = inputs[0]
        axis = self.axis_of(self.axis, first.rank)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for info in inputs:
            if info.dtype is not first.dtype or bool(info.quantization) != bool(first.quantization):
                raise self.error(f"{first} and {info} differ in type")
            if info.rank != first.rank or info.shape != (*before, info.shape[axis], *after):
                raise self.error(f"{first} and {info} differ in more than axis {axis}")
        return [first.with_shape((*before, sum(info.shape[axis] for info in inputs), *after))]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return all(info.quantization in (None, outputs[0].quantization) for info in inputs)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if self.is_basic([each.info for each in inputs], outputs):
            return None
        first, *others = (_brought_to(outputs[0], each) for each in inputs)
        return [first.apply(self, *others)]


def _brought_to(output: TensorInfo, x: Tensor) -> Tensor:
    """Convert to the output's quantisation as TFLite's concatenation does.

    It computes `stored * ratio + offset` in float32, which rounds differently from subtracting the
    zero point first.
    """
    if x.info.quantization == output.quantization or not is_narrow(x.info, output):
        return x.encoded(output)
    ratio = scale_of(x.info) * (1 / scale_of(output))
    offset = -zero_of(x.info) * ratio
    moved = by_lookup(
        lambda each: saturated(call("round_away", each * ratio + offset), output), [x]
    )
    return moved.labelled(output.quantization)


@attrs.frozen
class StackDescriptor(Descriptor):
    """Joins one or more inputs of the same shape along a new axis.

    Quantised inputs are converted to the output's quantisation.

    Attributes:
        axis: The position of the new axis in the output.

    Raises:
        InvalidLayerError: If the axis is out of range, or the inputs differ in shape or type.
    """

    input_counts = (1, None)

    axis: int = 0

    def _widening(self, x: TensorInfo) -> ReshapeDescriptor:
        axis = self.axis_of(self.axis, x.rank + 1)
        return ReshapeDescriptor((*x.shape[:axis], 1, *x.shape[axis:]))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        first = inputs[0]
        for info in inputs:
            if (info.shape, info.dtype) != (first.shape, first.dtype):
                raise self.error(f"{first} and {info} differ in shape or type")
        widening = self._widening(first)
        return ConcatDescriptor(self.axis).infer([widening.infer([x])[0] for x in inputs])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        first, *others = (x.apply(self._widening(x.info)) for x in inputs)
        return [first.apply(ConcatDescriptor(self.axis), *others, output=outputs[0])]
