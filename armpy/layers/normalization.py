"""Layers that normalise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from armpy.layers.descriptor import Infos, RealValuedDescriptor
from armpy.layers.windows import DataLayout
from armpy.tensor import TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


@attrs.frozen
class BatchNormalizationDescriptor(RealValuedDescriptor):
    """Normalises with stored statistics. Inputs: x, then mean, variance, beta and gamma."""

    input_counts = (5, 5)

    eps: float = 1e-4
    data_layout: DataLayout | str = DataLayout.NHWC

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, *statistics = inputs
        for info in inputs:
            self.require_real(info)
        if x.rank < 2:
            raise self.error(f"the input has rank 2 or more, not {x}")
        channels = x.shape[-1 if self.data_layout == DataLayout.NHWC else 1]
        if any(info.shape != (channels,) for info in statistics):
            raise self.error(f"mean, variance, beta and gamma must have shape ({channels},)")
        return [x.with_shape(x.shape)]

    def scale_and_shift(self, statistics: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The per-channel factors with which this layer is `x * scale + shift`."""
        mean, variance, beta, gamma = statistics
        scale = gamma.map(lambda g, v: g / np.sqrt(v + self.eps), variance)
        return scale, beta.map(lambda b, m, s: b - m * s, mean, scale)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, *statistics = inputs
        trailing = [1] * (x.rank - 2) if self.data_layout == DataLayout.NCHW else []
        factors = (each.reshape(-1, *trailing) for each in self.scale_and_shift(statistics))
        return [x.map(lambda value, scale, shift: value * scale + shift, *factors)]


@attrs.frozen
class SoftmaxDescriptor(RealValuedDescriptor):
    """`exp(beta * x)`, scaled to sum to 1 along `axis`."""

    beta: float = 1.0
    axis: int = -1

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.require_real(x)
        self.axis_of(self.axis, x.rank)
        return [x.with_shape(x.shape)]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x = inputs[0] if self.beta == 1 else inputs[0] * self.beta
        powers = x.map(lambda value, top: np.exp(value - top), x.max([self.axis], keep_dims=True))
        return [powers / powers.sum([self.axis], keep_dims=True)]
