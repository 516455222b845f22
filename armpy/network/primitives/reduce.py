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
    """What Reduce computes from the elements along its axes.

    Attributes:
        SUM: The sum. Integers wrap.
        PROD: The product. Integers wrap.
        MAX: The largest element, or NaN if there is one.
        MIN: The smallest element, or NaN if there is one.
        MEAN: The arithmetic mean.
        VARIANCE: The sum of squared deviations from the mean, over the count less `ddof`.
        STD: The square root of the variance.
        L1: The sum of the magnitudes.
        L2: The square root of the sum of the squares.
        SUM_SQUARE: The sum of the squares.
        LOG_SUM_EXP: `log(sum(exp(x)))`, computed so that no term overflows.
        COUNT_NONZERO: How many elements are not zero, as int64.
        COUNT_ZERO: How many elements are zero, as int64.
        ANY: Whether any element is not zero.
        ALL: Whether no element is zero.
        ANY_POSITIVE: Whether any element is above zero.
        ALL_FINITE: Whether no element is infinite or NaN.
    """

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


#: The operations that a backend computes itself. All the others are built from these.
_FOLDS = ("sum", "prod", "max", "min")
#: The operations whose results are not whole numbers, even for integer inputs.
REAL_VALUED = ("mean", "variance", "std", "l2", "log_sum_exp")
#: The operations that apply a function to each element and then fold the results. Each has its
#: fold, its function, and the type of the function's result if that is not the input's.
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
    """Combines the elements of one input along some of its axes.

    The output has the input's type, except that counts are int64, tests are Boolean, and the
    `mean`, `variance`, `std`, `l2` and `log_sum_exp` of plain integers or Booleans are float32.

    The basic form is `sum`, `prod`, `max` or `min` over adjacent axes of a numeric tensor that is
    not empty, with a result of the same type.

    Attributes:
        operation: What to compute.
        axes: The axes to reduce. None means all of them.
        keep_dims: Keep each reduced axis, with a size of 1.
        ddof: For `variance` and `std`: what to subtract from the count before dividing by it.
        output_type: A type to convert the result to. With float64, `mean`, `variance`, `std`, `l2`
            and `log_sum_exp` are also computed in that type.
        coarse: For a quantised `prod`: round after each factor as LiteRT does, which can be several
            steps off the real result.

    Raises:
        InvalidLayerError: If an axis is out of range or listed twice, or `ddof` is negative or is
            given to another operation.

    Examples:
        >>> layer = armpy.layers.ReduceDescriptor("mean", axes=(1,))
        >>> armpy.run_layer(layer, np.float32([[1, 2], [3, 5]]), backend="CpuRef").tolist()
        [1.5, 4.0]
    """

    operation: ReduceOperation | str
    axes: tuple[int, ...] | None = None
    keep_dims: bool = False
    ddof: int = attrs.field(default=0, kw_only=True)
    output_type: DataType | str | None = attrs.field(default=None, kw_only=True)
    coarse: bool = attrs.field(default=False, kw_only=True)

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
    """Group axes into runs of neighbours: (0, 1, 3) gives (0, 1) and (3,)."""
    runs: list[tuple[int, ...]] = []
    for axis in sorted(axes):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1] += (axis,)
        else:
            runs.append((axis,))
    return runs
