"""Packs the matrices of a recurrence, so that its kernel reads each in straight runs."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import DataType, Descriptor, Tensor, TensorInfo, layers
from armpy.layers.recurrent.tracing import add_recurrence
from armpy_opencl.device.device import Device
from armpy_opencl.schedule.common.rounding import ceil_div

#: Enough independent sums to hide the latency of a multiply-add, even for a single row.
_MOST_VECTORS = 4


@attrs.frozen
class PackedProductDescriptor(Descriptor):
    """A step's product of a row and packed weights.

    The weights are [direction][block][depth / dot][column in block][dot], padded with zeros. A
    block has `vectors * lanes` columns.
    """

    input_counts = (2, 2)

    columns: int
    sum_type: DataType
    lanes: int
    vectors: int
    #: How many integers one multiply-add takes in each 32-bit lane.
    dot: int

    @property
    def block(self) -> int:
        return self.vectors * self.lanes

    @property
    def blocks(self) -> int:
        return ceil_div(self.columns, self.block)

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [TensorInfo((*inputs[0].shape[:2], self.columns), self.sum_type)]


@attrs.frozen
class PackedRecurrenceDescriptor(layers.RecurrenceDescriptor):
    """A recurrence whose products are all `PackedProductDescriptor`s."""

    def check_step(self, inputs: Sequence[TensorInfo]) -> None:
        """The step was checked before it was packed."""

    @property
    def matrix_positions(self) -> set[int]:
        """Where the packed matrices are among the layer's inputs."""
        return {x.inputs[1] for x in self.step if isinstance(x.layer, PackedProductDescriptor)}


def pack_recurrence(
    layer: layers.RecurrenceDescriptor, inputs: Sequence[Tensor], device: Device
) -> Sequence[Tensor]:
    """Add the layers that pack a recurrence's weights and run it."""
    sequence, states, weights, lengths = layer.split_inputs(inputs)

    def add_layer(part: Descriptor, operands: list[Tensor]) -> Sequence[Tensor]:
        if isinstance(part, layers.BatchMatMulDescriptor):
            return [_packed_product(part, operands[0], operands[1], device)]
        return sequence.network.add_layer(part, *operands)

    def step(*rows: Tensor) -> list[Tensor]:
        values = layer.step_values([*rows, *weights], add_layer)
        return [values[number] for number in layer.updates]

    return add_recurrence(
        step, sequence, states, layer.reverse, lengths, layer.padding, PackedRecurrenceDescriptor
    )


def _packed_product(
    layer: layers.BatchMatMulDescriptor, x: Tensor, weights: Tensor, device: Device
) -> Tensor:
    if layer.zero_points is None:
        return _in_blocks(x, weights, x.dtype, 1, device)
    input_zero, weight_zero = layer.zero_points
    fits_int8 = weight_zero == (128 if weights.dtype.is_unsigned else 0)
    dot = device.target.dot_depth(fits_int8) if device.schedule == "cpu" else 1
    centred = weights.map(lambda weight: weight.cast(DataType.INT32) - weight_zero)
    narrow = centred.cast(DataType.INT8 if fits_int8 and dot != 2 else DataType.INT16)
    sums = _in_blocks(x, narrow, DataType.INT32, dot, device)
    # The kernel leaves the zero point in the row. That adds it, times a column's sum, to each sum.
    input_zero += device.target.dot_input_shift(x.dtype, dot)
    return sums - centred.sum(1, True) * input_zero if input_zero else sums


def _in_blocks(x: Tensor, weights: Tensor, sum_type: DataType, dot: int, device: Device) -> Tensor:
    directions, depth, columns = map(int, weights.shape)
    lanes = max(device.target.lanes * 4 // sum_type.itemsize, 4)
    needed = ceil_div(columns, lanes)
    vectors = ceil_div(needed, ceil_div(needed, _MOST_VECTORS))
    layer = PackedProductDescriptor(columns, sum_type, lanes, vectors, dot)
    if depth % dot or columns % layer.block:
        padding = ((0, 0), (0, -depth % dot), (0, -columns % layer.block))
        weights = weights.apply(layers.PadDescriptor(padding))
    blocks = weights.reshape(directions, ceil_div(depth, dot), dot, layer.blocks, layer.block)
    return x.apply(layer, blocks.transpose(0, 3, 1, 4, 2))
