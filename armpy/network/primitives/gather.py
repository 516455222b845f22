"""The Gather layer."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.sizes import smallest
from armpy.tensor import TensorInfo


@attrs.frozen
class GatherDescriptor(Descriptor):
    """Picks slices of a tensor along one axis, as NumPy's `take` does.

    The inputs are the data and integer indices. In the output, the axes of the indices replace
    `axis`. A negative index counts from the end.

    Attributes:
        axis: The axis of the data that the indices refer to.
        batch_dims: How many leading axes the two inputs share. Each batch has its own indices.

    Raises:
        InvalidLayerError: If the indices are not integers, the batch axes differ or include `axis`,
            or the data is quantised along `axis` or has nothing along it to pick.
        InputError: If an index is out of range. It is raised when the result is read.

    Examples:
        >>> data, indices = np.int32([10, 20, 30]), np.int32([2, 0, -1])
        >>> layer = armpy.layers.GatherDescriptor()
        >>> armpy.run_layer(layer, data, indices, backend="CpuRef").tolist()
        [30, 10, 30]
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
        if smallest(indices.size, 1) > data.shape[axis]:
            raise self.error(f"axis {axis} of {data} is empty, so every index is out of range")
        if data.quantization and data.quantization.axis in (axis, axis - data.rank):
            raise self.error(f"{data} is quantised along the gathered axis; dequantise it first")
        shape = (*data.shape[:axis], *indices.shape[batch:], *data.shape[axis + 1 :])
        return [data.with_shape(shape)]
