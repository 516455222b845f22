"""Reductions over axes."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs

from armpy.layers.descriptor import Infos, RealValuedDescriptor
from armpy.tensor import DataType, Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


class ReduceOperation(enum.StrEnum):
    SUM = "sum"
    PROD = "prod"
    MAX = "max"
    MIN = "min"
    MEAN = "mean"


_FOLDS = ("sum", "prod", "max", "min")


@attrs.frozen
class ReduceDescriptor(RealValuedDescriptor):
    """Reduces over `axes`; None means all of them.

    The basic form is `sum`, `prod`, `max` or `min` over adjacent axes of a numeric tensor that is
    not empty. It keeps the input's type, so integer sums wrap.
    """

    operation: ReduceOperation | str
    axes: tuple[int, ...] | None = None
    keep_dims: bool = False

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        axes = self.axes_of(self.axes, x.rank)
        shape = [
            1 if axis in axes else size
            for axis, size in enumerate(x.shape)
            if self.keep_dims or axis not in axes
        ]
        if self.operation == "mean" and not (x.dtype.is_float or x.quantization):
            return [TensorInfo(shape, DataType.FLOAT32)]
        return [x.with_shape(shape)]

    def extents(self, shape: Shape) -> tuple[int, int, int]:
        """For the basic form: how many elements lie before, on and after the reduced axes."""
        axes = self.axes_of(self.axes, len(shape))
        first, last = min(axes), max(axes) + 1
        return math.prod(shape[:first]), math.prod(shape[first:last]), math.prod(shape[last:])

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        [x] = inputs
        return (
            self.operation in _FOLDS
            and len(_adjacent_runs(self.axes_of(self.axes, x.rank))) == 1
            and x.size > 0
            and x.dtype is not DataType.BOOLEAN
            and super().is_basic(inputs, outputs)
        )

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if self.is_basic([x.info], outputs):
            return None
        axes = self.axes_of(self.axes, x.rank)
        if self.operation == "mean":
            count = math.prod(x.shape[axis] for axis in axes)
            return [x.cast(output.dtype).sum(axes, self.keep_dims) / count]
        if not x.size:
            low, high = x.dtype.limits
            identities = {"sum": 0, "prod": 1, "max": low, "min": high}
            return [x.network.fill(output, identities[self.operation])]
        if x.dtype is DataType.BOOLEAN:
            operation = "max" if self.operation in ("sum", "max") else "min"
            return [x.cast("uint8").apply(attrs.evolve(self, operation=operation)).cast("bool")]
        for run in reversed(_adjacent_runs(axes)):
            x = x.apply(ReduceDescriptor(self.operation, run, keep_dims=True))
        return [x.reshape(*output.shape)]


def _adjacent_runs(axes: Sequence[int]) -> list[tuple[int, ...]]:
    runs: list[tuple[int, ...]] = []
    for axis in sorted(axes):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1] += (axis,)
        else:
            runs.append((axis,))
    return runs
