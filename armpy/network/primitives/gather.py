"""The Gather layer."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class GatherDescriptor(Descriptor):
    """Picks the slices of the first input, along `axis`, that the second input names.

    The first `batch_dims` axes of both inputs are paired. A negative index counts from the end,
    and one out of range raises InputError when the result is read.
    """

    input_counts = (2, 2)

    axis: int = 0
    batch_dims: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        axis, batch = self.axis_of(self.axis, data.rank), self.batch_dims
        if not indices.dtype.is_integer:
            raise self.error(f"indices are integers, not {indices.dtype}")
        if not 0 <= batch <= axis or data.shape[:batch] != indices.shape[:batch]:
            raise self.error(f"{data} and {indices} do not share {batch} axes before axis {axis}")
        if indices.size and not data.shape[axis]:
            raise self.error(f"axis {axis} of {data} is empty, so every index is out of range")
        if data.quantization and data.quantization.axis in (axis, axis - data.rank):
            raise self.error(f"{data} is quantised along the gathered axis; dequantise it first")
        shape = (*data.shape[:axis], *indices.shape[batch:], *data.shape[axis + 1 :])
        return [data.with_shape(shape)]
