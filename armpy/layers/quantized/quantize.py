"""Layers between real values and quantised ones."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.quantized.arithmetic import rescaled
from armpy.layers.quantized.scales import is_narrow, scale_ratio, zero_of
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, Quantization, TensorInfo


@attrs.frozen
class QuantizeDescriptor(Descriptor):
    """Stores floats, or values of another quantisation, as `dtype`, and saturates.

    A value halfway between two steps goes away from zero, unless `ties_to_even` is set.
    """

    dtype: DataType | str
    quantization: Quantization
    ties_to_even: bool = False

    def validate(self) -> None:
        if not DataType(self.dtype).is_integer:
            raise self.error(f"quantised values are integers, not {self.dtype}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if not (x.dtype.is_float or x.quantization):
            raise self.error(f"it takes floats or quantised values, not {x}")
        return [TensorInfo(x.shape, self.dtype, self.quantization)]

    def can_store(self, inferred: TensorInfo, given: TensorInfo) -> bool:
        return (given.dtype, given.quantization) == (inferred.dtype, inferred.quantization)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        if _can_rescale(inputs[0].info, outputs[0]) and not self.ties_to_even:
            return [rescaled(inputs[0], outputs[0])]
        return [inputs[0].encoded(outputs[0], ties_to_even=self.ties_to_even)]


def _can_rescale(x: TensorInfo, output: TensorInfo) -> bool:
    """One side may be int32, provided that TFLite's multiplier and shift cannot overflow."""
    wide, other = (x, output) if x.dtype is DataType.INT32 else (output, x)
    if not (wide.dtype is DataType.INT32 and wide.quantization and is_narrow(other)):
        return is_narrow(x, output)
    return not wide.is_per_axis and not zero_of(wide) and scale_ratio(x, output) < 2**15


@attrs.frozen
class DequantizeDescriptor(Descriptor):
    """The real values of a quantised tensor, computed in float32 and stored as `dtype`."""

    dtype: DataType | str = DataType.FLOAT32

    def validate(self) -> None:
        if not DataType(self.dtype).is_float:
            raise self.error(f"real values are floats, not {self.dtype}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if not x.quantization:
            raise self.error(f"{x} is not quantised")
        return [TensorInfo(x.shape, self.dtype)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        return [inputs[0].decoded().cast(self.dtype)]
