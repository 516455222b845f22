"""ArgMinMax and IsMax, which find where the largest or smallest element lies."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.expressions import call
from armpy.layers.positions import positions
from armpy.layers.reductions.value_order import check_index_type, comparable_values
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.reduce import ReduceDescriptor
from armpy.tensor import DataType, TensorInfo


class ArgMinMaxFunction(enum.StrEnum):
    """What ArgMinMax looks for.

    Attributes:
        MIN: The smallest value.
        MAX: The largest value.
        ABSOLUTE_MAX: The value with the largest magnitude.
    """

    MIN = "min"
    MAX = "max"
    ABSOLUTE_MAX = "absolute_max"


@attrs.frozen
class ArgMinMaxDescriptor(Descriptor):
    """Gives the index of the smallest or largest value of one input along some axes.

    Over several axes, the result is a flat, row-major index into those axes. A NaN counts as both
    the largest and the smallest value.

    Attributes:
        function: What to look for.
        axes: One axis, several, or None for all of them.
        keep_dims: Keep each searched axis, with a size of 1.
        select_last: Of equal values, choose the last. Otherwise the first is chosen.
        output_type: The type of the indices: int32 or int64.

    Raises:
        InvalidLayerError: If `output_type` is any other type, or an axis is out of range, listed
            twice or empty.

    Examples:
        >>> layer = armpy.layers.ArgMinMaxDescriptor("max")
        >>> armpy.run_layer(layer, np.float32([[1, 9, 9], [7, 2, 3]]), backend="CpuRef").tolist()
        [1, 0]
    """

    function: ArgMinMaxFunction | str = ArgMinMaxFunction.MAX
    axes: tuple[int, ...] | int | None = -1
    keep_dims: bool = False
    select_last: bool = False
    output_type: DataType | str = DataType.INT32

    def validate(self) -> None:
        check_index_type(self, self.output_type)

    def searched_axes(self, rank: int) -> tuple[int, ...]:
        """The axes to search, counted from the start, for an input of this rank."""
        return self.axes_of((self.axes,) if isinstance(self.axes, int) else self.axes, rank)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        axes = self.searched_axes(x.rank)
        if not all(x.shape[axis] for axis in axes):
            raise self.error(f"{x} is empty along the axes {axes}")
        reduction = ReduceDescriptor("max", axes, self.keep_dims)
        return reduction.infer([TensorInfo(x.shape, self.output_type)])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x = self._comparable(inputs[0])
        axes = self.searched_axes(x.rank)
        searched = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
        count = math.prod(searched)
        choice, miss = ("max", -1) if self.select_last else ("min", count)
        candidates = x.map(
            lambda value, best, at: call("where", (value == best) | (value != value), at, miss),
            x.reduce("min" if self.function == "min" else "max", axes, keep_dims=True),
            positions(x.network, count).reshape(*searched),
        )
        return [candidates.reduce(choice, axes, self.keep_dims).cast(self.output_type)]

    def _comparable(self, x: Tensor) -> Tensor:
        if self.function != "absolute_max":
            return comparable_values(x)
        x = comparable_values(x.decoded())
        if x.dtype.is_float:
            return abs(x)
        # Only the unsigned type holds the magnitude of the lowest integer.
        return x if x.dtype.is_unsigned else x.map(lambda value: abs(value).cast(f"u{x.dtype}"))


@attrs.frozen
class IsMaxDescriptor(Descriptor):
    """Gives Booleans of its one input's shape, which are true at the first largest value.

    A NaN counts as the largest value.

    Attributes:
        axes: The axes to search along. None means all of them.

    Raises:
        InvalidLayerError: If an axis is out of range or listed twice.
    """

    axes: tuple[int, ...] | None = None

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        self.axes_of(self.axes, inputs[0].rank)
        return [TensorInfo(inputs[0].shape, DataType.BOOLEAN)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, beyond = inputs[0].decoded(), DataType.INT32.limits[1]

        def position(each: Any, peak: Any, index: Any) -> Any:
            return np.where((each == peak) | np.isnan(each), index.cast("int32"), beyond)

        places = x.map(position, x.max(self.axes, True))
        return [places == places.min(self.axes, True)]
