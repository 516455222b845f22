"""Layers that normalise."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import DataLayout
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.image.pooling import Pooling2dDescriptor
from armpy.layers.quantized.coarse_normalizations import (
    coarse_l2_normalized,
)
from armpy.layers.quantized.fixed_point import is_narrow, scale_of
from armpy.layers.quantized.integer_moments import l2_normalized, standardized, steps_of
from armpy.layers.quantized.lookup_tables import (
    of_binary_parts,
)
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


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
class LayerNormalizationDescriptor(RealValuedDescriptor):
    """`(x - mean) / sqrt(variance + eps) * gamma + beta`, with the statistics taken over `axes`.

    Inputs: x, then gamma or both gamma and beta if wanted; they broadcast to x. With `rms`, the
    mean counts as 0.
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
        """Over the last axis alone, with one gamma and beta for each place along it."""
        x, *factors = inputs
        return (
            super().is_basic(inputs, outputs)
            and self.axes_of(self.axes, x.rank) == (x.rank - 1,)
            and all(info.dtype is x.dtype for info in factors)
            and all(info.shape[-1:] == (info.size,) == x.shape[-1:] for info in factors)
        )

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        x, *factors = inputs
        if x.size and is_narrow(x.info):
            axes = self.axes_of(self.axes, x.rank)
            return [standardized(x, factors, axes, self.eps, self.rms).encoded(outputs[0])]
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
            centred = x if self.rms else x - x.mean(axes, keep_dims=True)
            variance = (centred**2).mean(axes, keep_dims=True)
            y = centred * variance.map(lambda value: 1 / np.sqrt(value + self.eps))
        for operation, factor in zip((operator.mul, operator.add), factors, strict=False):
            y = operation(y, factor.cast(x.dtype))
        return [y]


@attrs.frozen
class InstanceNormalizationDescriptor(RealValuedDescriptor):
    """Normalises each channel of each sample, then multiplies by `gamma` and adds `beta`.

    Inputs: x, and optionally a gamma and a beta for each channel, which replace the fields.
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


@attrs.frozen
class L2NormalizationDescriptor(RealValuedDescriptor):
    """`x / sqrt(max(sum(x ** 2), eps))` along the channels, or along `axis` if it is given.

    `coarse` asks for LiteRT's 8-bit results, which ignore `eps`.
    """

    eps: float = 1e-12
    data_layout: DataLayout | str = DataLayout.NHWC
    axis: int | None = None
    coarse: bool = attrs.field(default=False, kw_only=True)

    @property
    def summed_axis(self) -> int:
        channels = -1 if self.data_layout == DataLayout.NHWC else 1
        return channels if self.axis is None else self.axis

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return output_along_axes(self, inputs[0], [self.summed_axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if x.size and is_narrow(x.info):
            if self.coarse and (y := coarse_l2_normalized(x, self.summed_axis, output)) is not None:
                return [y.labelled(output.quantization)]
            return [l2_normalized(x, self.summed_axis, self.eps).encoded(output)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        squares = (x**2).sum([self.summed_axis], keep_dims=True)
        norm = squares.map(lambda total: np.sqrt(np.maximum(total, self.eps)))
        return [x.map(lambda value, size: np.where(size == 0, 0, value / size), norm)]


class NormalizationAlgorithmChannel(enum.StrEnum):
    ACROSS = "across"  # a run of channels
    WITHIN = "within"  # a square of pixels


@attrs.frozen
class NormalizationDescriptor(RealValuedDescriptor):
    """Local response normalisation: `x / (k + alpha * sum(x ** 2)) ** beta`.

    The sum is over a window of `norm_size` around x. An even one reaches further after than before.
    """

    norm_size: int
    alpha: float = 1.0
    beta: float = 0.5
    k: float = 1.0
    norm_channel_type: NormalizationAlgorithmChannel | str = NormalizationAlgorithmChannel.ACROSS
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        if self.norm_size < 1:
            raise self.error(f"norm_size must be at least 1, not {self.norm_size}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if self.norm_channel_type == NormalizationAlgorithmChannel.WITHIN and x.rank != 4:
            raise self.error(f"within channels, the input has rank 4, not {x}")
        return output_along_axes(self, x, [1])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        if not (x.size and is_narrow(x.info)):
            return super().expand(inputs, outputs)
        steps, scale = steps_of(x), scale_of(x.info)
        weight = self.alpha * float(scale) ** 2
        # Unlike a product, a quotient cannot be fused with the sum.
        sums = self._summed_squares(steps).cast("float32") / (1 / weight if weight else math.inf)
        coarse, fine = of_binary_parts(lambda base: base**self.beta, sums + self.k)
        return [(steps.cast("float32") * scale / (coarse * fine)).encoded(outputs[0])]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        sums = self._summed_squares(x)
        return [
            x.map(lambda value, total: value / (total * self.alpha + self.k) ** self.beta, sums)
        ]

    def _summed_squares(self, x: Tensor) -> Tensor:
        last = self.data_layout == DataLayout.NHWC
        if self.norm_channel_type == NormalizationAlgorithmChannel.WITHIN:
            start, stop = (1, 3) if last else (2, 4)
        else:
            start, stop = (x.rank - 1, x.rank) if last else (1, 2)
        sizes = (*x.shape[start:stop], 1)[:2]
        image = (x**2).reshape(math.prod(x.shape[:start]), *sizes, math.prod(x.shape[stop:]))
        before, after = (self.norm_size - 1) // 2, self.norm_size // 2
        rows, columns = ((min(before, n), min(after, n)) for n in (max(n - 1, 0) for n in sizes))
        window = Pooling2dDescriptor(
            "sum", (sum(rows) + 1, sum(columns) + 1), padding=(rows, columns)
        )
        return image.apply(window).reshape(*x.shape)


def output_along_axes(
    layer: RealValuedDescriptor, x: TensorInfo, axes: Sequence[int]
) -> list[TensorInfo]:
    layer.require_real(x)
    layer.axes_of(axes, x.rank)
    return [x.with_shape(x.shape)]
