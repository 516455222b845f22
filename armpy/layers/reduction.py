"""Reductions over axes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from armpy.expressions import call
from armpy.layers.descriptor import Descriptor, Infos, RealValuedDescriptor
from armpy.layers.fixed_point import is_narrow
from armpy.layers.integer_moments import moment
from armpy.layers.integer_reductions import integer_reduction
from armpy.tensor import DataType, Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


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
_REAL = ("mean", "variance", "std", "l2", "log_sum_exp")
#: A fold of a function of each element, and that function's type if it is not the input's.
_MAPPED: dict[str, tuple[str, Callable[[Any], Any], DataType | None]] = {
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
class ReduceDescriptor(RealValuedDescriptor):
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
        own_type = _MAPPED[self.operation][2] if self.operation in _MAPPED else None
        if dtype := self.output_type or own_type:
            return [TensorInfo(shape, dtype)]
        if self.operation in _REAL and not (x.dtype.is_float or x.quantization):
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
            and outputs[0].dtype is x.dtype
            and x.dtype is not DataType.BOOLEAN
            and super().is_basic(inputs, outputs)
        )

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if is_narrow(x.info, output):
            axes = self.axes_of(self.axes, x.rank)
            exact = integer_reduction(self.operation, x, axes, output)
            if exact is not None:
                return [exact]
            if x.size and (real := moment(self.operation, x, axes, self.ddof)) is not None:
                return [real.reshape(*output.shape).encoded(output)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if self.is_basic([x.info], outputs):
            return None
        axes = self.axes_of(self.axes, x.rank)
        if self.operation in _REAL:
            wide = DataType.FLOAT64 in (x.dtype, output.dtype)
            result = self._real(x.cast("float64" if wide else "float32"), axes)
            return [result.cast(output.dtype).reshape(*output.shape)]
        if self.operation in _MAPPED:
            fold, function, dtype = _MAPPED[self.operation]
            terms = x.map(lambda each: function(each).cast(dtype or x.dtype))
            return [terms.reduce(fold, axes, self.keep_dims).cast(output.dtype)]
        if output.dtype is not x.dtype:
            return [x.reduce(self.operation, axes, self.keep_dims).cast(output.dtype)]
        if not x.size:
            low, high = x.dtype.limits
            identities = {"sum": 0, "prod": 1, "max": low, "min": high}
            return [x.network.fill(output, identities[self.operation])]
        if x.dtype is DataType.BOOLEAN:
            operation = "max" if self.operation in ("sum", "max") else "min"
            return [x.cast("uint8").reduce(operation, axes, self.keep_dims).cast("bool")]
        for run in reversed(_adjacent_runs(axes)):
            x = x.apply(ReduceDescriptor(self.operation, run, keep_dims=True))
        return [x.reshape(*output.shape)]

    def _real(self, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        count = math.prod(x.shape[axis] for axis in axes)
        if self.operation == "mean":
            return x.sum(axes, self.keep_dims) / count
        if self.operation == "l2":
            return x.reduce("sum_square", axes).map(np.sqrt)
        if self.operation == "log_sum_exp":
            # Less the peak, no term overflows. An infinite peak would turn itself into NaN.
            peak = x.max(axes, True).map(lambda top: np.where(np.isfinite(top), top, 0))
            total = x.map(lambda each, top: np.exp(each - top), peak).sum(axes, True)
            return total.map(lambda each, top: np.log(each) + top, peak)
        deviations = x - x.mean(axes, True)
        variance = deviations.reduce("sum_square", axes) / max(count - self.ddof, 0)
        return variance.map(np.sqrt) if self.operation == "std" else variance


@attrs.frozen
class IsMaxDescriptor(Descriptor):
    """True at the first maximum over `axes` (None means all), where NaN counts as the largest."""

    axes: tuple[int, ...] | None = None

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        self.axes_of(self.axes, inputs[0].rank)
        return [TensorInfo(inputs[0].shape, DataType.BOOLEAN)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, beyond = inputs[0].decoded(), DataType.INT32.limits[1]

        def position(each: Any, peak: Any, index: Any) -> Any:
            return np.where((each == peak) | np.isnan(each), index.cast("int32"), beyond)

        positions = x.map(position, x.max(self.axes, True))
        return [positions == positions.min(self.axes, True)]


def _adjacent_runs(axes: Sequence[int]) -> list[tuple[int, ...]]:
    runs: list[tuple[int, ...]] = []
    for axis in sorted(axes):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1] += (axis,)
        else:
            runs.append((axis,))
    return runs
