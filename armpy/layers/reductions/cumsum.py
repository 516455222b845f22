"""Running sums and products."""

from __future__ import annotations

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network.descriptor import Infos
from armpy.network.primitives.reduce import ReduceOperation
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class CumSumDescriptor(RealValuedDescriptor):
    """Gives the running sum or product of one input along an axis.

    The output has the input's shape and type, so integers wrap.

    Attributes:
        axis: The axis to run along.
        exclusive: Leave each element out of its own result. The first result is then 0 for a sum,
            and 1 for a product.
        reverse: Run from the end of the axis to its start.
        operation: `sum` or `prod`.

    Raises:
        InvalidLayerError: If the operation is any other, the axis is out of range, or the input is
            Boolean.

    Examples:
        >>> layer = armpy.layers.CumSumDescriptor(exclusive=True)
        >>> armpy.run_layer(layer, np.int32([1, 2, 3]), backend="CpuRef").tolist()
        [0, 1, 3]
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
