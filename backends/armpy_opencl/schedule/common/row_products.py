"""Multiplies by a transposed matrix that is computed or given, without transposing it first.

With few rows, as when one query meets many keys, the transpose would take longer than the product.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import DataType, Tensor, layers
from armpy.network import Layer, Uses
from armpy.sizes import holds_sizes, same
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.schedule.descriptors import EpilogueDescriptor

#: The family of the kernel below.
ROW_PRODUCTS = "row products"
_FEW_ROWS = 4


@attrs.frozen
class RowProductsDescriptor(EpilogueDescriptor):
    """Multiplies each row of [batch][row][depth] by each row of [batch][filter][depth].

    The depth is a whole number of vectors.
    """


def untransposed_operand(layer: Layer, uses: Uses, lanes: int, free_rows: bool) -> Tensor | None:
    """The second operand before its transpose, if the layer is better run on that.

    With `free_rows`, a free number of rows counts as few, unless a sequence meets itself.
    """
    parts = split_product(layer.descriptor)
    if not parts or not isinstance(parts[0], layers.BatchMatMulDescriptor):
        return None
    x, transposed = layer.inputs[:2]
    transpose = uses.sole_producer(transposed, layers.TransposeDescriptor)
    last = x.rank - 1
    if not transpose or transpose.descriptor != layers.TransposeDescriptor(
        (*range(last - 1), last, last - 1)
    ):
        return None
    (*batch, rows, depth), (*other_batch, _, filters) = x.shape, transposed.shape
    is_few = free_rows and not same(rows, filters) if holds_sizes(rows) else rows <= _FEW_ROWS
    suits = x.dtype is DataType.FLOAT32 and same((depth % lanes, *batch), (0, *other_batch))
    return transpose.inputs[0] if is_few and suits else None


def add_row_products(layer: Layer, matrices: Tensor) -> Sequence[Tensor]:
    parts, (x, transposed, *operands) = split_product(layer.descriptor), layer.inputs
    assert parts is not None
    anchor, epilogue = parts
    [sums] = anchor.infer([x.info, transposed.info])
    return [x.apply(RowProductsDescriptor(sums, epilogue, 1), matrices, *operands)]
