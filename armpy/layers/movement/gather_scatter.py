"""Layers that read or write at coordinates given by a tensor.

A negative coordinate counts from the end of its axis, and one outside its own axis raises
InputError when the result is read.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.views import contiguous_strides
from armpy.tensor import DataType, Shape, TensorInfo


@attrs.frozen
class GatherNdDescriptor(Descriptor):
    """Picks the slices of the first input whose coordinates lie along the second's last axis.

    The first `batch_dims` axes of both inputs are paired, and the coordinates start after them.
    """

    input_counts = (2, 2)

    batch_dims: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        return [data.with_shape(_slices_shape(self, data, indices, self.batch_dims))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices = inputs
        batch, end = self.batch_dims, self.batch_dims + indices.shape[-1]
        sizes = data.shape[batch:end]
        rows = data.reshape(*data.shape[:batch], math.prod(sizes), *data.shape[end:])
        return [rows.apply(GatherDescriptor(batch, batch), _slice_positions(self, indices, sizes))]


@attrs.frozen
class GatherElementsDescriptor(Descriptor):
    """For each index, picks the element at the index's own position, moved to it along `axis`."""

    input_counts = (2, 2)

    axis: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices = inputs
        return [data.with_shape(_elements_shape(self, data, indices, self.axis))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices = inputs
        positions = _element_positions(self, indices, data.shape, self.axis)
        return [data.reshape(data.size).apply(GatherDescriptor(), positions)]


class ScatterFunction(enum.StrEnum):
    UPDATE = "update"
    ADD = "add"
    SUB = "sub"
    MUL = "mul"
    MAX = "max"
    MIN = "min"


@attrs.frozen
class ScatterNdDescriptor(Descriptor):
    """Takes data, indices and updates: the data with the slices that GatherNd would pick updated.

    Updates of one place are applied in order. The basic form scatters rows: data (rows, columns),
    int32 indices (count, 1) and updates (count, columns), with a count above 0. Its values are not
    Boolean, quantised or 16-bit floats, and its function is not `sub`.
    """

    input_counts = (3, 3)

    function: ScatterFunction | str = ScatterFunction.UPDATE

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices, updates = inputs
        _check_updates(self, data, updates, _slices_shape(self, data, indices, 0))
        return [data.with_shape(data.shape)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        data, indices, updates = inputs
        return (
            (data.rank, indices.shape[1:], indices.dtype) == (2, (1,), DataType.INT32)
            and updates.size > 0
            and not (data.quantization or data.dtype.is_half or data.dtype is DataType.BOOLEAN)
            and self.function != "sub"
        )

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if self.is_basic([each.info for each in inputs], outputs):
            return None
        data, indices, updates = inputs
        sizes = data.shape[: indices.shape[-1]]
        rows = _slice_positions(self, indices, sizes)
        return [_scatter_rows(self.function, data, rows, updates, outputs[0])]


@attrs.frozen
class ScatterElementsDescriptor(Descriptor):
    """Like ScatterNd, for the elements that GatherElements would pick."""

    input_counts = (3, 3)

    axis: int = 0
    function: ScatterFunction | str = ScatterFunction.UPDATE

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        data, indices, updates = inputs
        _check_updates(self, data, updates, _elements_shape(self, data, indices, self.axis))
        return [data.with_shape(data.shape)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        data, indices, updates = inputs
        rows = _element_positions(self, indices, data.shape, self.axis)
        return [_scatter_rows(self.function, data, rows, updates, outputs[0])]


def _check_indexing(layer: Descriptor, data: TensorInfo, indices: TensorInfo, sizes: Shape) -> None:
    if not indices.dtype.is_integer:
        raise layer.error(f"indices are integers, not {indices.dtype}")
    if indices.size and 0 in sizes:
        raise layer.error(f"an indexed axis of {data} is empty, so every index is out of range")
    if data.is_per_axis:
        raise layer.error(f"{data} is quantised per axis; dequantise it first")


def _slices_shape(layer: Descriptor, data: TensorInfo, indices: TensorInfo, batch: int) -> Shape:
    if not 0 <= batch < indices.rank or data.shape[:batch] != indices.shape[:batch]:
        raise layer.error(f"{data} and {indices} do not share {batch} axes before the coordinates")
    end = batch + indices.shape[-1]
    if end > data.rank:
        raise layer.error(f"{indices} has more coordinates than {data} has axes to index")
    _check_indexing(layer, data, indices, data.shape[batch:end])
    return (*indices.shape[:-1], *data.shape[end:])


def _elements_shape(layer: Descriptor, data: TensorInfo, indices: TensorInfo, axis: int) -> Shape:
    axis = layer.axis_of(axis, data.rank)
    if indices.rank != data.rank or any(
        indices.shape[other] > size for other, size in enumerate(data.shape) if other != axis
    ):
        raise layer.error(f"{indices} does not fit within {data} apart from axis {axis}")
    _check_indexing(layer, data, indices, (data.shape[axis],))
    return indices.shape


def _check_updates(
    layer: ScatterNdDescriptor | ScatterElementsDescriptor,
    data: TensorInfo,
    updates: TensorInfo,
    shape: Shape,
) -> None:
    if updates.shape != shape:
        raise layer.error(f"the updates must have shape {shape}, not {updates.shape}")
    if updates.dtype is not data.dtype or bool(updates.quantization) != bool(data.quantization):
        raise layer.error(f"{data} and {updates} differ in type")
    if data.dtype is DataType.BOOLEAN and layer.function == "sub":
        raise layer.error("Booleans cannot be subtracted")


@attrs.frozen
class _OffsetLookupDescriptor(GatherDescriptor):
    """A Gather within another layer, whose name it takes so that a bad index is blamed on that.

    Only expansions hold it, so no saved file does.
    """

    part_of: str = "Gather"

    @property
    def kind(self) -> str:
        return self.part_of


def _offsets(layer: Descriptor, coordinates: Tensor, size: int, stride: int) -> Tensor:
    """Coordinates times their stride. Looking them up checks them against their own axis."""
    table = coordinates.network.to_tensor((np.arange(size) * stride).astype(np.int32))
    return table.apply(_OffsetLookupDescriptor(part_of=layer.kind), coordinates)


def _slice_positions(layer: Descriptor, indices: Tensor, sizes: Shape) -> Tensor:
    """The row-major position of each tuple of coordinates, among axes of these sizes."""
    if not indices.size:
        return indices.network.fill(TensorInfo(indices.shape[:-1], DataType.INT32), 0)
    axes = enumerate(zip(sizes, contiguous_strides(sizes), strict=True))
    offsets = (_offsets(layer, indices[..., axis], size, stride) for axis, (size, stride) in axes)
    return functools.reduce(operator.add, offsets)


def _element_positions(layer: Descriptor, indices: Tensor, shape: Shape, axis: int) -> Tensor:
    """The row-major position, in a tensor of this shape, of the element that each index names."""
    strides = list(contiguous_strides(shape))
    stride, strides[axis] = strides[axis], 0
    grid = np.indices(indices.shape, sparse=True)
    starts = sum(place * step for place, step in zip(grid, strides, strict=True) if step)
    return _offsets(layer, indices, shape[axis], stride) + np.asarray(starts, np.int32)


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
