"""Running sums and products."""

from __future__ import annotations

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network.descriptor import Infos
from armpy.network.primitives.reduce import ReduceOperation
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class CumSumDescriptor(RealValuedDescriptor):
    """The running `sum` or `prod` along `axis`, from its end if `reverse`. Integers wrap.

    If `exclusive`, each result leaves out its own element.
    """

    axis: int = 0
    exclusive: bool = False
    reverse: bool = False
    operation: ReduceOperation | str = ReduceOperation.SUM

    def validate(self) -> None:
        if self.operation not in ("sum", "prod"):
            raise self.error(f"the operation is sum or prod, not {self.operation}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.axis_of(self.axis, x.rank)
        if x.dtype is DataType.BOOLEAN:
            raise self.error("it takes numbers, not Booleans")
        return [x.with_shape(x.shape)]
