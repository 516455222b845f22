"""The BatchNormalization layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import DataLayout
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class BatchNormalizationDescriptor(RealValuedDescriptor):
    """Normalises each channel with statistics that were stored in training.

    The inputs are `x`, and then `mean`, `variance`, `beta` and `gamma`, each with one value for
    each channel. The output is `(x - mean) / sqrt(variance + eps) * gamma + beta`.

    Attributes:
        eps: What is added to the variance.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If `x` has a rank below 2, another input's shape is not (channels,), or
            an input is neither floating nor quantised.
    """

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
