"""The LayerNormalization layer, which also serves as RMS normalisation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from armpy.layers.descriptor import RealValuedDescriptor, output_along_axes
from armpy.layers.quantized.normalization import layer_normalized
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.sizes import same
from armpy.tensor import TensorInfo


@attrs.frozen
class LayerNormalizationDescriptor(RealValuedDescriptor):
    """Normalises its input with the input's own mean and variance along some axes.

    The inputs are `x`, and optionally `gamma` or both `gamma` and `beta`, which broadcast to `x`.
    The output is `(x - mean) / sqrt(variance + eps) * gamma + beta`. 16-bit floats are computed in
    float32, so their squares neither overflow nor vanish.

    Attributes:
        eps: What is added to the variance.
        axes: The axes that the mean and the variance are taken over.
        rms: Take the mean to be 0, which makes this an RMS normalisation.

    Raises:
        InvalidLayerError: If an axis is out of range or listed twice, `gamma` or `beta` does not
            broadcast to `x`, or an input is neither floating nor quantised.

    Examples:
        >>> layer = armpy.layers.LayerNormalizationDescriptor(eps=0)
        >>> armpy.run_layer(layer, np.float32([[1, 5], [8, 0]]), backend="CpuRef").tolist()
        [[-1.0, 1.0], [1.0, -1.0]]
    """

    input_counts = (1, 3)

    eps: float = 1e-5
    axes: tuple[int, ...] = (-1,)
    rms: bool = False

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, *factors = inputs
        for info in factors:
            self.require_real(info)
            if self.broadcast(x.shape, info.shape) != x.shape:
                raise self.error(f"gamma and beta must broadcast to {x.shape}, not {info.shape}")
        return output_along_axes(self, x, self.axes)

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """The basic form normalises the last axis, with a gamma and a beta for each place on it."""
        x, *factors = inputs
        return (
            super().is_basic(inputs, outputs)
            and self.axes_of(self.axes, x.rank) == (x.rank - 1,)
            and all(info.dtype is x.dtype for info in factors)
            and all(same(info.shape[-1:], x.shape[-1:]) for info in factors)
            and all(same(info.size, x.shape[-1]) for info in factors)
        )

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        x, *factors = inputs
        if x.size and is_narrow(x.info):
            axes = self.axes_of(self.axes, x.rank)
            return [layer_normalized(x, factors, axes, self.eps, self.rms).encoded(outputs[0])]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, *factors = inputs
        axes = sorted(self.axes_of(self.axes, x.rank))
        first = x.rank - len(axes)
        basic = self.is_basic([each.info for each in inputs], outputs)
        if axes == list(range(first, x.rank)) and not basic:
            rows = x.reshape(*x.shape[:first], math.prod(x.shape[first:]))
            y = rows.apply(attrs.evolve(self, axes=(-1,))).reshape(*x.shape)
        else:
            y = standardized(x, lambda each: each.mean(axes, keep_dims=True), self.eps, self.rms)
        for operation, factor in zip((operator.mul, operator.add), factors, strict=False):
            y = operation(y, factor.cast(x.dtype))
        return [y]


def standardized(
    x: Tensor, mean_of: Callable[[Tensor], Tensor], eps: float, rms: bool = False
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps)`. With `rms`, the mean is taken to be 0."""
    mean = None if rms else mean_of(x)

    def centred() -> Tensor:
        """Each reader subtracts for itself, which is quicker than storing the differences."""
        return x if mean is None else x - mean

    scale = mean_of(centred() ** 2).map(lambda variance: 1 / np.sqrt(variance + eps))
    return centred() * scale
