"""The OneHot layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class OneHotDescriptor(Descriptor):
    """Turns each index into a vector that is "on" at that index and "off" elsewhere.

    The inputs are integer indices, the on value and the off value. The output has the two values'
    type, and the shape of the indices with one more axis. An index that is out of range gives a
    vector that is off throughout.

    Attributes:
        depth: The size of the new axis.
        axis: The position of the new axis in the output.
        wrap_negative: Let a negative index count from the end. Otherwise it is out of range.

    Raises:
        InvalidLayerError: If the depth is negative, the axis is out of range, the indices are not
            integers, or on and off are not single values of one type.

    Examples:
        >>> inputs = np.int32([2, 0]), np.int32(1), np.int32(0)
        >>> armpy.run_layer(armpy.layers.OneHotDescriptor(3), *inputs, backend="CpuRef").tolist()
        [[0, 0, 1], [1, 0, 0]]
    """

    input_counts = (3, 3)

    depth: int
    axis: int = -1
    wrap_negative: bool = False

    def validate(self) -> None:
        if self.depth < 0:
            raise self.error(f"the depth is negative: {self.depth}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        indices, on, off = inputs
        axis = self.axis_of(self.axis, indices.rank + 1)
        if not indices.dtype.is_integer:
            raise self.error(f"indices are integers, not {indices.dtype}")
        if on.size != 1 or off.size != 1 or on.is_per_axis:
            raise self.error(f"on and off are single values, not {on} and {off}")
        if on.dtype is not off.dtype or bool(on.quantization) != bool(off.quantization):
            raise self.error(f"{on} and {off} differ in type")
        return [on.with_shape((*indices.shape[:axis], self.depth, *indices.shape[axis:]))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [indices, *values], [output] = inputs, outputs
        axis = self.axis % output.rank
        before, after = indices.shape[:axis], indices.shape[axis:]
        wraps = self.wrap_negative and not indices.dtype.is_unsigned

        def choose(given: Symbol, place: Symbol, on: Symbol, off: Symbol) -> Symbol:
            given = given.cast(DataType.INT64)
            hit = given == place
            return call("where", hit | (given == place - self.depth) if wraps else hit, on, off)

        places = positions(indices.network, self.depth, dtype=DataType.INT64)
        places = places.along(0, 1 + len(after))
        on, off = (value.encoded(output).stored().reshape() for value in values)
        chosen = indices.reshape(*before, 1, *after).map(choose, places, on, off)
        return [chosen.labelled(output.quantization)]
