"""The InstanceNormalization layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import DataLayout
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.reductions.layer_normalization import LayerNormalizationDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class InstanceNormalizationDescriptor(RealValuedDescriptor):
    """Normalises each channel of each sample with its own mean and variance.

    The inputs are `x`, and optionally `gamma` or both `gamma` and `beta`, each with one value for
    each channel. The output is `(x - mean) / sqrt(variance + eps) * gamma + beta`.

    Attributes:
        gamma: The factor for every channel, if there is no input for it.
        beta: The offset for every channel, if there is no input for it.
        eps: What is added to the variance.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If `x` has a rank below 3, another input's shape is not (channels,), or
            an input is neither floating nor quantised.
    """

    input_counts = (1, 3)

    gamma: float = 1.0
    beta: float = 0.0
    eps: float = 1e-12
    data_layout: DataLayout | str = DataLayout.NHWC

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, *factors = inputs
        for info in inputs:
            self.require_real(info)
        if x.rank < 3:
            raise self.error(f"the input has rank 3 or more, not {x}")
        channels = x.shape[-1 if self.data_layout == DataLayout.NHWC else 1]
        if any(info.shape != (channels,) for info in factors):
            raise self.error(f"gamma and beta must have shape ({channels},)")
        return [x.with_shape(x.shape)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, *given = inputs
        first = 1 if self.data_layout == DataLayout.NHWC else 2
        trailing = [1] * (x.rank - 2) if first == 2 else []
        dtype = np.float64 if x.dtype is DataType.FLOAT64 else np.float32
        fields = [np.array(value, dtype) for value in (self.gamma, self.beta)]
        factors = [*(each.reshape(each.size, *trailing) for each in given), *fields[len(given) :]]
        axes = tuple(range(first, first + x.rank - 2))
        return [x.apply(LayerNormalizationDescriptor(self.eps, axes), *factors, output=outputs[0])]
