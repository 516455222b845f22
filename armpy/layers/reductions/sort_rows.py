"""The SortRows layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.reductions.value_order import comparable_values
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class SortRowsDescriptor(Descriptor):
    """Gives the int32 indices of a matrix's rows, in the order of a dictionary.

    The first column in which two rows differ decides between them. Equal rows keep their order, and
    a NaN is larger than any number and equal to another NaN. The basic form has at least one
    column, and values that are not Boolean, quantised or 16-bit floats.

    Raises:
        InvalidLayerError: If the input is not a matrix.

    Examples:
        >>> layer = armpy.layers.SortRowsDescriptor()
        >>> armpy.run_layer(layer, np.int32([[2, 1], [1, 9], [2, 0]]), backend="CpuRef").tolist()
        [1, 2, 0]
    """

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if x.rank != 2:
            raise self.error(f"it takes a matrix, not {x}")
        return [TensorInfo(x.shape[:1], DataType.INT32)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        [x] = inputs
        coded = x.quantization or x.dtype.is_half or x.dtype is DataType.BOOLEAN
        return not coded and x.shape[1] > 0

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        return None if self.is_basic([x.info], outputs) else [comparable_rows(x).apply(self)]


def comparable_rows(matrix: Tensor) -> Tensor:
    """Rows of at least one plain number, which compare as the matrix's rows do."""
    if matrix.shape[1]:
        return comparable_values(matrix)
    return matrix.network.fill(TensorInfo((matrix.shape[0], 1), DataType.INT32), 0)
