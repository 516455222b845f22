"""Lets a Gather read its table from the packed weights of a product that holds the same values.

A language model often uses one table twice: to look up each token's vector and, transposed, to
score the next token. It is then the largest tensor, and worth keeping once.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy import DataType, Descriptor, TensorInfo, layers
from armpy.network import Constant, Layer
from armpy.network.constant_folding import view_of
from armpy_opencl.schedule.common.constant_views import float32_slices

#: The family of the kernel below.
COLUMN_GATHER = "column gather"


@attrs.frozen
class GatherColumnsDescriptor(Descriptor):
    """Picks columns of a packed float matrix, and gives each as a row.

    The inputs are the matrix, which lies as [block][depth][column in block], and the indices.
    """

    input_counts = (2, 2)

    depth: int
    columns: int
    block_columns: int
    result_type: DataType

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [TensorInfo((*inputs[1].shape, self.depth), self.result_type)]


def embedding_table(layer: Layer) -> Constant | None:
    """The table, if the layer picks rows of a constant matrix whose values float32 can hold."""
    if layer.descriptor not in (layers.GatherDescriptor(0), layers.GatherDescriptor(-2)):
        return None
    table = layer.inputs[0]
    is_float = table.dtype is DataType.FLOAT32 or table.dtype.is_half
    return table.constant if is_float and table.rank == 2 else None


def is_transpose(table: Constant, matrix: Constant) -> bool:
    """Whether the two have the same bits. A file may store them apart."""
    return all(
        np.array_equal(rows.view(np.uint32), columns.view(np.uint32))
        for rows, columns in float32_slices(view_of(table), view_of(matrix).T)
    )
