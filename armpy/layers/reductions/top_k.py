"""The TopK layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.reductions.value_order import check_index_type, comparable_values
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class TopKDescriptor(Descriptor):
    """Finds the `k` largest or smallest values of one input along an axis.

    The two outputs are the values, best first, and their indices. Equal values keep their order,
    and a NaN is larger than any number. The basic form has int32 indices, and values that are not
    Boolean, quantised or 16-bit floats.

    Attributes:
        k: How many values to give.
        axis: The axis to search along.
        largest: Find the largest values. Otherwise the smallest are found.
        index_type: The type of the indices: int32 or int64.

    Raises:
        InvalidLayerError: If `index_type` is any other type, the axis is out of range, `k` is
            negative or above the axis's size, or the input is quantised per axis.

    Examples:
        >>> layer = armpy.layers.TopKDescriptor(k=2)
        >>> values, indices = armpy.run_layer(layer, np.float32([3, 9, 1, 7]), backend="CpuRef")
        >>> values.tolist(), indices.tolist()
        ([9.0, 7.0], [1, 3])
    """

    k: int
    axis: int = -1
    largest: bool = True
    index_type: DataType | str = DataType.INT32

    def validate(self) -> None:
        check_index_type(self, self.index_type)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.refuse_storage_types(inputs)
        axis = self.axis_of(self.axis, x.rank)
        if not 0 <= self.k <= x.shape[axis]:
            raise self.error(f"k must be from 0 to {x.shape[axis]}, not {self.k}")
        if x.is_per_axis:
            raise self.error(f"{x} is quantised per axis; dequantise it first")
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return [x.with_shape(shape), TensorInfo(shape, self.index_type)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        [x] = inputs
        coded = x.quantization or x.dtype.is_half or x.dtype is DataType.BOOLEAN
        return self.index_type is DataType.INT32 and not coded

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        if self.is_basic([x.info], outputs):
            return None
        basic = attrs.evolve(self, index_type=DataType.INT32)
        values, indices = x.network.add_layer(basic, comparable_values(x))
        values = values.cast(x.dtype).labelled(x.info.quantization)
        return [values.encoded(outputs[0]), indices.cast(self.index_type)]
