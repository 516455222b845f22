"""Reductions over axes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from armpy.expressions import call
from armpy.network.descriptor import Infos, RealTypedDescriptor
from armpy.tensor import DataType, Shape, TensorInfo


class ReduceOperation(enum.StrEnum):
    SUM = "sum"
    PROD = "prod"
    MAX = "max"
    MIN = "min"
    MEAN = "mean"
    VARIANCE = "variance"
    STD = "std"
    L1 = "l1"
    L2 = "l2"
    SUM_SQUARE = "sum_square"
    LOG_SUM_EXP = "log_sum_exp"
    COUNT_NONZERO = "count_nonzero"
    COUNT_ZERO = "count_zero"
    ANY = "any"
    ALL = "all"
    ANY_POSITIVE = "any_positive"
    ALL_FINITE = "all_finite"


_FOLDS = ("sum", "prod", "max", "min")


REAL_VALUED = ("mean", "variance", "std", "l2", "log_sum_exp")


#: A fold of a function of each element, and that function's type if it is not the input's.
MAPPED_FOLDS: dict[str, tuple[str, Callable[[Any], Any], DataType | None]] = {
    "l1": ("sum", lambda x: abs(x), None),
    "sum_square": ("sum", lambda x: x * x, None),
    "count_nonzero": ("sum", lambda x: x != 0, DataType.INT64),
    "count_zero": ("sum", lambda x: x == 0, DataType.INT64),
    "any": ("max", lambda x: x != 0, DataType.BOOLEAN),
    "all": ("min", lambda x: x != 0, DataType.BOOLEAN),
    "any_positive": ("max", lambda x: x > 0, DataType.BOOLEAN),
    "all_finite": ("min", lambda x: call("is_finite", x), DataType.BOOLEAN),
}


@attrs.frozen
class ReduceDescriptor(RealTypedDescriptor):
    """Reduces over `axes`; None means all of them.

    `variance` and `std` divide by the count less `ddof`. `output_type` converts the result; as
    float64 it also makes `mean`, `variance`, `std`, `l2` and `log_sum_exp` compute in that type.

    The basic form is `sum`, `prod`, `max` or `min` over adjacent axes of a numeric tensor that is
    not empty. It keeps the input's type, so integer sums wrap.
    """

    operation: ReduceOperation | str
    axes: tuple[int, ...] | None = None
    keep_dims: bool = False
    ddof: int = attrs.field(default=0, kw_only=True)
    output_type: DataType | str | None = attrs.field(default=None, kw_only=True)

    def validate(self) -> None:
        if self.ddof < 0 or (self.ddof and self.operation not in ("variance", "std")):
            raise self.error(f"{self.operation} cannot have a ddof of {self.ddof}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        axes = self.axes_of(self.axes, x.rank)
        shape = [
            1 if axis in axes else size
            for axis, size in enumerate(x.shape)
            if self.keep_dims or axis not in axes
        ]
        own_type = MAPPED_FOLDS[self.operation][2] if self.operation in MAPPED_FOLDS else None
        if dtype := self.output_type or own_type:
            return [TensorInfo(shape, dtype)]
        if self.operation in REAL_VALUED and not (x.dtype.is_float or x.quantization):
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
            and len(adjacent_runs(self.axes_of(self.axes, x.rank))) == 1
            and x.size > 0
            and outputs[0].dtype is x.dtype
            and x.dtype is not DataType.BOOLEAN
            and super().is_basic(inputs, outputs)
        )


def adjacent_runs(axes: Sequence[int]) -> list[tuple[int, ...]]:
    runs: list[tuple[int, ...]] = []
    for axis in sorted(axes):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1] += (axis,)
        else:
            runs.append((axis,))
    return runs
