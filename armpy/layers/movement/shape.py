"""Shape and Rank, which describe their input without reading its elements."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class ShapeDescriptor(Descriptor):
    """Gives the sizes of its one input, as a vector.

    Attributes:
        dtype: The vector's type: int32 or int64.

    Raises:
        InvalidLayerError: If `dtype` is any other type.
    """

    dtype: DataType | str = DataType.INT32

    def validate(self) -> None:
        if self.dtype not in (DataType.INT32, DataType.INT64):
            raise self.error(f"sizes are int32 or int64, not {self.dtype}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [TensorInfo((inputs[0].rank,), self.dtype)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        return [x.network.add_constant(np.array(x.shape, outputs[0].dtype.numpy))]


@attrs.frozen
class RankDescriptor(Descriptor):
    """Gives the number of axes of its one input, as an int32 scalar. It takes any tensor."""

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [TensorInfo((), DataType.INT32)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        return [inputs[0].network.add_constant(np.int32(inputs[0].rank))]
