"""Transposed convolution, without putting zeros into the input."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import channels_last_shape
from armpy.layers.movement.broadcast import BroadcastDescriptor
from armpy.layers.movement.concat import ConcatDescriptor
from armpy.layers.products.convolution_nd import GroupedProductDescriptor
from armpy.layers.sliding_window import Pair, window_span
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.tensor import MAX_ELEMENTS, Array, Quantization, Shape, TensorInfo


@attrs.frozen
class _Phases:
    """Neighbouring phases along one axis, which share a window.

    A phase's output at step `q` is the sum of `x[q - lags[j]]` times the tap `taps[phase, j]`.
    The lags fall evenly, and -1 marks a tap that a phase lacks.
    """

    taps: Array
    lags: list[int]

    @classmethod
    def of(cls, offsets: Array, stride: int) -> _Phases:
        """All phases, where tap `t` adds input `i` to output `i * stride + offsets[t]`."""
        lag, phase = np.divmod(offsets, stride)
        gap = math.gcd(*lag - lag[0]) or 1
        lags = list(range(lag[-1], lag[0] - 1, -gap))
        taps = np.full((stride, len(lags)), -1)
        taps[phase, (lag[-1] - lag) // gap] = np.arange(len(offsets))
        return cls(taps, lags)

    @property
    def dilation(self) -> int:
        return self.lags[0] - self.lags[1] if self.lags[1:] else 1

    def without_gaps(self) -> list[_Phases]:
        """Runs of phases that read the same inputs, each with a window of just those."""
        changes = np.flatnonzero(np.diff(self.taps >= 0, axis=0).any(axis=1))
        return [
            _Phases(run[:, run[0] >= 0], list(itertools.compress(self.lags, run[0] >= 0)))
            for run in np.split(self.taps, changes + 1)
        ]


@attrs.frozen
class _Axis:
    """Every phase is computed at each of `steps`, and `kept` crops the interleaved result."""

    phases: list[_Phases]
    steps: range
    kept: slice


@attrs.frozen
class TransposeConvolutionNdDescriptor(GroupedProductDescriptor):
    """A transposed convolution over two or more axes.

    Outputs a stride apart meet the same taps, and form a phase. A plain convolution computes
    several phases, each as filters of its own, and they are interleaved afterwards. For integers
    one convolution computes them all. For floats, it takes only phases that read the same inputs.
    """

    output_padding: tuple[int, ...]

    def validate(self) -> None:
        super().validate()
        if min(self.output_padding) < 0:
            raise self.error(f"output padding {self.output_padding} is negative")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        outputs, weights = super().infer(inputs), inputs[1]
        taps = math.prod(channels_last_shape(weights.shape, self.data_layout)[1:-1])
        # Each phase gets filters of its own, with one tap at the least.
        if math.prod(self.stride) * max(weights.size // taps, weights.shape[0], 1) > MAX_ELEMENTS:
            raise self.error(
                f"with stride {self.stride}, the weights are above the limit of "
                f"{MAX_ELEMENTS} elements"
            )
        return outputs

    def _output_image(self, image: Sequence[int], window: Sequence[int]) -> Shape:
        counts = tuple(
            (size - 1) * self.stride[i]
            + window_span(window[i], self.dilation[i])
            + self.output_padding[i]
            - sum(self.padding[i])
            for i, size in enumerate(image)
        )
        if min(*counts, *image, *window) < 1:
            raise self.error(
                f"window {tuple(window)} and padding {self.padding} "
                f"leave nothing of image {tuple(image)}"
            )
        return counts

    def _rearranged(
        self, x: Tensor, weights: Tensor, bias: Sequence[Tensor], output: TensorInfo
    ) -> Tensor:
        batch, *counts, filters = output.shape
        axes = [self._axis(i, x, weights, count) for i, count in enumerate(counts)]
        joined = _joined(functools.partial(self._block, x, weights, bias, output, axes), axes)
        image = (len(axis.steps) * stride for axis, stride in zip(axes, self.stride, strict=True))
        return joined.reshape(batch, *image, filters)[:, *(axis.kept for axis in axes)]

    def _axis(self, i: int, x: Tensor, weights: Tensor, count: int) -> _Axis:
        stride, before, size = self.stride[i], self.padding[i][0], x.shape[1 + i]
        offsets = np.arange(weights.shape[1 + i]) * self.dilation[i]
        start, phases = before, [_Phases.of(offsets, stride)]
        if x.dtype.is_float:
            # Zero times a NaN or an infinity is NaN, so zeros cannot stand in for missing taps.
            phases = phases[0].without_gaps()
            # Phases that are counted from the first output may leave nothing to crop.
            aligned = _Phases.of(offsets - before, stride).without_gaps()
            if len(aligned) <= len(phases):
                start, phases = 0, aligned
        # A convolution's padding cannot be negative, so every window must cover the whole input.
        lags = [each.lags for each in phases if each.lags]
        first = min(start // stride, *(each[0] for each in lags))
        end = max(-(-(start + count) // stride), *(size + each[-1] for each in lags))
        start -= first * stride
        return _Axis(phases, range(first, end), slice(start, start + count))

    def _block(
        self,
        x: Tensor,
        weights: Tensor,
        bias: Sequence[Tensor],
        output: TensorInfo,
        axes: Sequence[_Axis],
        phases: Sequence[_Phases],
    ) -> Tensor:
        """Some phases' outputs, as (batch and step, phase, step, phase, ..., filter)."""
        (batch, *_, filters), rank = output.shape, len(axes)
        sizes, counts = [len(axis.steps) for axis in axes], [len(each.taps) for each in phases]
        merged = (batch * sizes[0], *sizes[1:])
        shape = (*itertools.chain(*zip(merged, counts, strict=True)), filters)
        if not all(each.lags for each in phases):
            level = bias[0].decoded() if bias else x.network.fill(output.with_shape(()), 0)
            return level.encoded(output.with_shape(level.shape)).apply(BroadcastDescriptor(shape))
        padding = tuple(
            (each.lags[0] - axis.steps.start, axis.steps.stop - size - each.lags[-1])
            for axis, each, size in zip(axes, phases, x.shape[1:-1], strict=True)
        )
        # The new filters go by group, then phase, then the filter that they come from.
        rows = np.arange(filters, dtype=np.int32).reshape(self.groups, 1, -1)
        rows = rows.repeat(math.prod(counts), 1)
        result = x.apply(
            self._convolution((1,) * rank, padding, tuple(each.dilation for each in phases)),
            self._phase_weights(weights, rows, phases),
            *(
                _labelled_rows(each.stored().apply(GatherDescriptor(), rows.ravel()), each, rows)
                for each in bias
            ),
            output=output.with_shape((batch, *sizes, rows.size)),
        )
        if math.prod(counts) > 1:
            pairs = (axis for i in range(rank) for axis in (i, rank + 1 + i))
            result = result.reshape(*merged, self.groups, *counts, filters // self.groups)
            result = result.transpose(*pairs, rank, 2 * rank + 1)
        return result.reshape(*shape)

    def _phase_weights(self, weights: Tensor, rows: Array, phases: Sequence[_Phases]) -> Tensor:
        filters, *window, depth = weights.shape
        taps, scaling = math.prod(window), weights.info.quantization
        # Tap -1 of any axis leads to an extra tap, which holds zeros.
        numbers = np.pad(np.arange(taps).reshape(window), (0, 1), constant_values=taps)
        for i, each in enumerate(phases):
            numbers = numbers.take(each.taps, axis=2 * i)
        table = numbers.transpose(*range(0, numbers.ndim, 2), *range(1, numbers.ndim, 2))
        zero = (
            scaling.zero_points(weights.rank).reshape(-1, 1, 1)
            if scaling
            else (self.zero_points or (0, 0))[1]
        )
        padded = weights.stored().reshape(filters, taps, depth)
        if (table == taps).any():
            zeros = np.full((filters, 1, depth), zero, weights.dtype.numpy)
            padded = padded.apply(ConcatDescriptor(1), zeros)
        sources = rows[..., None] * padded.shape[1] + table.reshape(rows.shape[1], 1, -1)
        picked = padded.reshape(filters * padded.shape[1], depth).apply(
            GatherDescriptor(),
            sources.reshape(rows.size, *table.shape[len(phases) :]).astype(np.int32),
        )
        return _labelled_rows(picked, weights, rows)


def _labelled_rows(picked: Tensor, source: Tensor, rows: Array) -> Tensor:
    """Give stored values, picked from these rows of `source`, those rows' quantisation."""
    scaling = source.info.quantization
    if scaling and scaling.axis is not None:
        lists = scaling.scales(source.rank), scaling.zero_points(source.rank)
        scales, zeros = (each.ravel()[rows.ravel()] for each in np.broadcast_arrays(*lists))
        scaling = Quantization(scales, zeros, axis=0)
    return picked.labelled(scaling)


@attrs.frozen
class TransposeConvolution2dDescriptor(TransposeConvolutionNdDescriptor):
    """Adds each pixel, times the weights, to a window of the output; then an optional bias.

    Weights are laid out as for Convolution2d. `padding` crops the output, and `output_padding`
    extends its bottom and right.
    """

    stride: tuple[int, int] = (1, 1)
    padding: tuple[Pair, Pair] = ((0, 0), (0, 0))
    dilation: tuple[int, int] = (1, 1)
    output_padding: tuple[int, int] = (0, 0)


def _joined(
    block: Callable[[Sequence[_Phases]], Tensor], axes: Sequence[_Axis], *chosen: _Phases
) -> Tensor:
    """The outputs of the chosen phases of the first axes, and of all phases of the others."""
    if len(chosen) == len(axes):
        return block(chosen)
    first, *others = (_joined(block, axes, *chosen, each) for each in axes[len(chosen)].phases)
    return first.apply(ConcatDescriptor(2 * len(chosen) + 1), *others) if others else first
