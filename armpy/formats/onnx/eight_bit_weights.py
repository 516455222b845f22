"""The products of DynamicQuantizeLSTM, in the layers that a recurrence's step may hold."""

from __future__ import annotations

from collections.abc import Callable

import attrs
import numpy as np

from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.layers import BatchMatMulDescriptor
from armpy.network import Tensor
from armpy.tensor import DataType


@attrs.frozen
class EightBitWeights:
    """`values` is int8 (directions, columns, depth). Each column has a scale and a zero point."""

    values: Tensor
    scales: Tensor
    zeros: Tensor

    @classmethod
    def of(cls, name: str, values: Tensor, scales: Tensor, zeros: Tensor) -> EightBitWeights:
        """From the operator's inputs, whose weights are (directions, depth, columns)."""
        values, zeros = values.stored(), zeros.stored()
        require(
            values.rank == 3 and values.dtype in (DataType.INT8, DataType.UINT8),
            f"{name} holds 8-bit integers and has rank 3, unlike {values.info}",
        )
        directions, _, columns = values.shape
        for each, dtype in ((scales, DataType.FLOAT32), (zeros, values.dtype)):
            require(
                each.dtype is dtype and each.shape in ((directions,), (directions, columns)),
                f"{each.info} is no scale or zero point for {name}, which is {values.info}",
            )
        offset = 128 if values.dtype.is_unsigned else 0
        every_column = np.zeros(columns, np.int32)
        return cls(
            values.map(lambda x: (x.cast("int32") - offset).cast("int8")).transpose(0, 2, 1),
            scales.reshape(directions, -1) + every_column,
            zeros.reshape(directions, -1).cast(DataType.INT32) + (every_column - offset),
        )

    def rearranged(self, change: Callable[[Tensor], Tensor]) -> EightBitWeights:
        """Apply a change of the first two axes to all three tensors."""
        scales, zeros = (change(each[..., None])[..., 0] for each in (self.scales, self.zeros))
        return EightBitWeights(change(self.values), scales, zeros)

    def product(self, x: Tensor) -> Tensor:
        """Round `x` (directions, rows, depth) to uint8, and multiply it by the real weights.

        Each direction's range covers all of its rows, and zero.
        """
        low = x.min(2, True).min(1, True).map(lambda least: call("min", least, 0.0))
        scale = x.max(2, True).max(1, True).map(_step_size, low)
        zero = low.map(lambda least, step: call("round", -least / step).cast("uint8"), scale)
        stored = x.map(lambda v, s, z: (call("round", v / s) + z).cast("uint8"), scale, zero)

        sums = stored.apply(
            BatchMatMulDescriptor(zero_points=(0, 0)), self.values.transpose(0, 2, 1)
        )
        row_sums = stored.cast(DataType.INT32).sum(2, True)
        zeros, depth = self.zeros[:, None], self.values.shape[2]
        column_sums = self.values.cast(DataType.INT32).sum(2)[:, None] - zeros * depth
        return sums.map(_real_sum, row_sums, zeros, column_sums, zero, scale, self.scales[:, None])


def _step_size(most: Symbol, least: Symbol) -> Symbol:
    span = call("max", most, 0.0) - least
    return call("where", span > 0, span / 255, 1.0)


def _real_sum(
    total: Symbol, row_sum: Symbol, weight_zero: Symbol, column_sum: Symbol,
    zero: Symbol, scale: Symbol, weight_scale: Symbol,
) -> Symbol:  # fmt: skip
    """Take both zero points out of a sum of stored integers, and scale it."""
    centred = total - row_sum * weight_zero - column_sum * zero
    return centred.cast("float32") * (scale * weight_scale)
