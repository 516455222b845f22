"""ScatterNd and ScatterElements, which expand to a scatter of a matrix's rows."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import attrs

from armpy.layers.movement.flat_indices import (
    element_positions,
    elements_shape,
    slice_positions,
    slices_shape,
)
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.sizes import same
from armpy.tensor import DataType, Shape, TensorInfo


class ScatterFunction(enum.StrEnum):
    """How a scatter combines an update with the value that is already in its place.

    Attributes:
        UPDATE: The update replaces the value.
        ADD: The update is added. For Booleans this is a logical or.
        SUB: The update is subtracted.
        MUL: The two are multiplied.
        MAX: The larger one is kept.
        MIN: The smaller one is kept.
    """

    UPDATE = "update"
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    MAX = "max"
    MIN = "min"


@attrs.frozen
class ScatterNdDescriptor(Descriptor):
    """Gives a copy of a tensor in which the slices that GatherNd would pick are updated.

    The inputs are the data, integer indices whose last axis holds tuples of coordinates, and the
    updates, which have the shape that GatherNd would give. Several updates of one place are applied
    in order.

    The basic form scatters rows: data (rows, columns), int32 indices (count, 1) and updates (count,
    columns), which are not empty. Its values are not Boolean, quantised or 16-bit floats, and its
    function is not `sub`.

    Attributes:
        function: How to combine an update with the value in its place.

    Raises:
        InvalidLayerError: If GatherNd would refuse the data and indices, the updates' shape or type
            does not fit, or Booleans would be subtracted.
        InputError: If a coordinate is out of range. It is raised when the result is read.

    Examples:
        >>> inputs = np.int32([0, 0, 0]), np.int32([[2], [0], [2]]), np.int32([1, 5, 10])
        >>> layer = armpy.layers.ScatterNdDescriptor("add")
        >>> armpy.run_layer(layer, *inputs, backend="CpuRef").tolist()
        [5, 0, 11]
    """

    input_counts = (3, 3)

    function: ScatterFunction | str = ScatterFunction.UPDATE

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices, updates = inputs
        _check_updates(self, data, updates, slices_shape(self, data, indices, 0))
        return [data.with_shape(data.shape)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        data, indices, updates = inputs
        return (
            (data.rank, indices.dtype) == (2, DataType.INT32)
            and same(indices.shape[1:], (1,))
            and updates.size > 0
            and not (data.quantization or data.dtype.is_half or data.dtype is DataType.BOOLEAN)
            and self.function != "sub"
        )

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if self.is_basic([each.info for each in inputs], outputs):
            return None
        data, indices, updates = inputs
        sizes = data.shape[: indices.shape[-1]]
        rows = slice_positions(self, indices, sizes)
        return [_scatter_rows(self.function, data, rows, updates, outputs[0])]


@attrs.frozen
class ScatterElementsDescriptor(Descriptor):
    """Gives a copy of a tensor in which the elements that GatherElements would pick are updated.

    The inputs are the data, integer indices of the same rank, and updates with the shape of the
    indices. Several updates of one place are applied in order.

    Attributes:
        axis: The axis of the data that the indices refer to.
        function: How to combine an update with the value in its place.

    Raises:
        InvalidLayerError: If GatherElements would refuse the data and indices, the updates' shape
            or type does not fit, or Booleans would be subtracted.
        InputError: If an index is out of range. It is raised when the result is read.
    """

    input_counts = (3, 3)

    axis: int = 0
    function: ScatterFunction | str = ScatterFunction.UPDATE

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices, updates = inputs
        _check_updates(self, data, updates, elements_shape(self, data, indices, self.axis))
        return [data.with_shape(data.shape)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices, updates = inputs
        rows = element_positions(self, indices, data.shape, self.axis)
        return [_scatter_rows(self.function, data, rows, updates, outputs[0])]


def _check_updates(
    layer: ScatterNdDescriptor | ScatterElementsDescriptor,
    data: TensorInfo,
    updates: TensorInfo,
    shape: Shape,
) -> None:
    if layer.function != "update":
        layer.refuse_storage_types([data])
    if updates.shape != shape:
        raise layer.error(f"the updates must have shape {shape}, not {updates.shape}")
    if updates.dtype is not data.dtype or bool(updates.quantization) != bool(data.quantization):
        raise layer.error(f"{data} and {updates} differ in type")
    if data.dtype is DataType.BOOLEAN and layer.function == "sub":
        raise layer.error("Booleans cannot be subtracted")


def _scatter_rows(
    function: str, data: Tensor, rows: Tensor, updates: Tensor, output: TensorInfo
) -> Tensor:
    """Apply the basic ScatterNd, taking the data as a matrix with one row for each position."""
    if not updates.size:
        return data.encoded(output)
    moves_integers = function == "update" and bool(output.quantization)
    if moves_integers:
        data, updates = data.encoded(output).stored(), updates.encoded(output).stored()
    elif data.dtype is DataType.BOOLEAN:
        data, updates = data.cast(DataType.UINT8), updates.cast(DataType.UINT8)
        function = "max" if function == "add" else function
    else:
        data, updates = data.decoded(), updates.decoded()
    if function == "sub":
        function, updates = "add", -updates
    columns = updates.size // rows.size
    matrix = data.reshape(data.size // columns, columns).apply(
        ScatterNdDescriptor(function),
        rows.reshape(rows.size, 1),
        updates.reshape(rows.size, columns),
    )
    result = matrix.reshape(*output.shape)
    return result.labelled(output.quantization) if moves_integers else result.encoded(output)
