"""Softmax and LogSoftmax."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.descriptor import RealValuedDescriptor, output_along_axes
from armpy.layers.quantized.coarse_softmax import coarse_log_softmax, coarse_softmax
from armpy.layers.quantized.scales import is_narrow
from armpy.layers.quantized.softmax import integer_log_softmax, integer_softmax
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class SoftmaxDescriptor(RealValuedDescriptor):
    """Turns one input into probabilities: `exp(beta * x)`, scaled to sum to 1 along an axis.

    Attributes:
        beta: The factor of the input, which is the inverse of a temperature.
        axis: The axis along which the results sum to 1.
        coarse: Copy LiteRT's quantised results even where they are a step or more off the real
            ones. Quantised TFLite models set it.

    Raises:
        InvalidLayerError: If `beta` is not finite, the axis is out of range, or the input is
            neither floating nor quantised.

    Examples:
        >>> x = np.float32([3, 3, -np.inf])
        >>> armpy.run_layer(armpy.layers.SoftmaxDescriptor(), x, backend="CpuRef").tolist()
        [0.5, 0.5, 0.0]
    """

    beta: float = 1.0
    axis: int = -1
    coarse: bool = attrs.field(default=False, kw_only=True)

    def validate(self) -> None:
        _check_beta(self)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return output_along_axes(self, inputs[0], [self.axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if x.size and is_narrow(x.info, output):
            if self.coarse and (y := coarse_softmax(x, self.beta, self.axis, output)) is not None:
                return [y.labelled(output.quantization)]
            return [integer_softmax(x, self.beta, self.axis, output)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x = inputs[0] if self.beta == 1 else inputs[0] * self.beta
        powers = x.map(lambda value, top: np.exp(value - top), x.max([self.axis], keep_dims=True))
        return [powers / powers.sum([self.axis], keep_dims=True)]


@attrs.frozen
class LogSoftmaxDescriptor(RealValuedDescriptor):
    """Gives the logarithm of its one input's softmax, accurate even where that is near 0 or 1.

    Attributes:
        beta: The factor of the input, which is the inverse of a temperature.
        axis: The axis along which the softmax sums to 1.
        coarse: Copy LiteRT's quantised results even where they are a step or more off the real
            ones. Quantised TFLite models set it.

    Raises:
        InvalidLayerError: If `beta` is not finite, the axis is out of range, or the input is
            neither floating nor quantised.
    """

    beta: float = 1.0
    axis: int = -1
    coarse: bool = attrs.field(default=False, kw_only=True)

    def validate(self) -> None:
        _check_beta(self)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return output_along_axes(self, inputs[0], [self.axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if x.size and is_narrow(x.info, output):
            if (
                self.coarse
                and (y := coarse_log_softmax(x, self.beta, self.axis, output)) is not None
            ):
                return [y.labelled(output.quantization)]
            return [integer_log_softmax(x, self.beta, self.axis, output)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, axes = inputs[0] if self.beta == 1 else inputs[0] * self.beta, [self.axis]
        shifted = x - x.max(axes, keep_dims=True)
        # The largest value's term is exactly 1, and would round the small terms away. It is left
        # out of the sum, and `log1p` adds it back.
        small = shifted.map(lambda v: np.where(v == 0, 0, np.exp(v))).sum(axes, keep_dims=True)
        ties = (shifted == 0).cast(x.dtype).sum(axes, keep_dims=True)
        return [shifted - small.map(lambda rest, ones: np.log1p(rest + (ones - 1)), ties)]


def _check_beta(layer: SoftmaxDescriptor | LogSoftmaxDescriptor) -> None:
    if not math.isfinite(layer.beta):
        raise layer.error(f"beta must be finite, not {layer.beta}")
