"""The NonZero layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class NonZeroDescriptor(Descriptor):
    """Finds the elements of one input that are not zero. A NaN is one of them.

    Both outputs are int32. The first is a vector with room for every element. It starts with the
    row-major positions of those found, in rising order, and the rest of it is 0. The second is
    their number. The basic form takes Booleans, and is not empty.

    Examples:
        >>> layer = armpy.layers.NonZeroDescriptor()
        >>> positions, count = armpy.run_layer(layer, [[0, 7], [0, 9]], backend="CpuRef")
        >>> positions.tolist(), count.item()
        ([1, 3, 0, 0], 2)
    """

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        return [TensorInfo((x.size,), DataType.INT32), TensorInfo((), DataType.INT32)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        [x] = inputs
        return x.dtype is DataType.BOOLEAN and x.size > 0

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        if self.is_basic([x.info], outputs):
            return None
        if not x.size:
            return [x.network.fill(info, 0) for info in outputs]
        return x.network.add_layer(self, x != 0)
