"""Layers that find the largest or the smallest elements."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.expressions import call
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.reduce import ReduceDescriptor
from armpy.tensor import DataType, TensorInfo


class ArgMinMaxFunction(enum.StrEnum):
    MIN = "min"
    MAX = "max"
    ABSOLUTE_MAX = "absolute_max"


@attrs.frozen
class ArgMinMaxDescriptor(Descriptor):
    """Finds where the extreme value lies along `axes`: one axis, several, or None for all.

    Over several axes the result is a flat, row-major index into those axes. Of equal values the
    first wins, or with `select_last` the last. A NaN is both the largest and the smallest value.
    """

    function: ArgMinMaxFunction | str = ArgMinMaxFunction.MAX
    axes: tuple[int, ...] | int | None = -1
    keep_dims: bool = False
    select_last: bool = False
    output_type: DataType | str = DataType.INT32

    def validate(self) -> None:
        _check_index_type(self, self.output_type)

    def _axes(self, rank: int) -> tuple[int, ...]:
        return self.axes_of((self.axes,) if isinstance(self.axes, int) else self.axes, rank)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        axes = self._axes(x.rank)
        if not all(x.shape[axis] for axis in axes):
            raise self.error(f"{x} is empty along the axes {axes}")
        reduction = ReduceDescriptor("max", axes, self.keep_dims)
        return reduction.infer([TensorInfo(x.shape, self.output_type)])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x = self._comparable(inputs[0])
        axes = self._axes(x.rank)
        searched = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
        count = math.prod(searched)
        choice, miss = ("max", -1) if self.select_last else ("min", count)
        candidates = x.map(
            lambda value, best, at: call("where", (value == best) | (value != value), at, miss),
            x.reduce("min" if self.function == "min" else "max", axes, keep_dims=True),
            np.arange(count, dtype=np.int32).reshape(searched),
        )
        return [candidates.reduce(choice, axes, self.keep_dims).cast(self.output_type)]

    def _comparable(self, x: Tensor) -> Tensor:
        if self.function != "absolute_max":
            return _in_order(x)
        x = _in_order(x.decoded())
        if x.dtype.is_float:
            return abs(x)
        # Only the unsigned type holds the magnitude of the lowest integer.
        return x if x.dtype.is_unsigned else x.map(lambda value: abs(value).cast(f"u{x.dtype}"))


@attrs.frozen
class TopKDescriptor(Descriptor):
    """Gives the `k` largest or smallest values along `axis`, best first, and their indices.

    Equal values keep their order, and a NaN is larger than any number. The basic form has int32
    indices, and values that are not Boolean, quantised or 16-bit floats.
    """

    k: int
    axis: int = -1
    largest: bool = True
    index_type: DataType | str = DataType.INT32

    def validate(self) -> None:
        _check_index_type(self, self.index_type)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        axis = self.axis_of(self.axis, x.rank)
        if not 0 <= self.k <= x.shape[axis]:
            raise self.error(f"k must be from 0 to {x.shape[axis]}, not {self.k}")
        if x.is_per_axis:
            raise self.error(f"{x} is quantised per axis; dequantise it first")
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return [x.with_shape(shape), TensorInfo(shape, self.index_type)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        [x] = inputs
        coded = x.quantization or x.dtype.is_half or x.dtype is DataType.BOOLEAN
        return self.index_type is DataType.INT32 and not coded

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        if self.is_basic([x.info], outputs):
            return None
        basic = attrs.evolve(self, index_type=DataType.INT32)
        values, indices = x.network.add_layer(basic, _in_order(x))
        values = values.cast(x.dtype).labelled(x.info.quantization)
        return [values.encoded(outputs[0]), indices.cast(self.index_type)]


def _check_index_type(layer: Descriptor, dtype: DataType | str) -> None:
    if dtype not in (DataType.INT32, DataType.INT64):
        raise layer.error(f"indices are int32 or int64, not {dtype}")


def _in_order(x: Tensor) -> Tensor:
    """Plain numbers that compare as the real values do."""
    if x.dtype is DataType.BOOLEAN:
        return x.cast(DataType.UINT8)
    return x.decoded() if x.info.is_per_axis or x.dtype.is_half else x.stored()
