"""Transposed convolution, without putting zeros into the input."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from armpy.layers.descriptor import Infos
from armpy.layers.indexing import GatherDescriptor
from armpy.layers.joining import ConcatDescriptor
from armpy.layers.volumes import GroupedProductDescriptor
from armpy.layers.windows import Pair, channels_last_shape, window_span
from armpy.tensor import MAX_ELEMENTS, Array, Quantization, Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


@attrs.frozen
class TransposeConvolutionNdDescriptor(GroupedProductDescriptor):
    """A transposed convolution over two or more axes.

    Outputs a stride apart meet the same taps. So one plain convolution computes every such phase
    as filters of its own, and the phases are interleaved afterwards.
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
        rank, phases = len(counts), math.prod(self.stride)
        places, gaps, padding, sizes, kept = [], [], [], [], []
        for i, stride in enumerate(self.stride):
            lag, phase = np.divmod(np.arange(weights.shape[1 + i]) * self.dilation[i], stride)
            reach, size, before = int(lag[-1]), x.shape[1 + i], self.padding[i][0]
            gaps.append(math.gcd(*lag) or 1)
            places.append((phase, (reach - lag) // gaps[i]))
            first, end = min(before // stride, reach), max(-(-(before + counts[i]) // stride), size)
            padding.append((reach - first, end - size))
            sizes.append(end - first)
            kept.append(slice(before - first * stride, before - first * stride + counts[i]))
        # The new filters go by group, then phase, then the filter that they come from.
        rows = np.arange(filters, dtype=np.int32).reshape(self.groups, 1, -1).repeat(phases, 1)
        result = x.apply(
            self._convolution((1,) * rank, tuple(padding), tuple(gaps)),
            self._phase_weights(weights, rows, places),
            *(
                _labelled_rows(each.stored().apply(GatherDescriptor(), rows.ravel()), each, rows)
                for each in bias
            ),
            output=output.with_shape((batch, *sizes, phases * filters)),
        )
        blocks = result.reshape(
            batch * sizes[0], *sizes[1:], self.groups, *self.stride, filters // self.groups
        )
        pairs = (axis for i in range(rank) for axis in (i, rank + 1 + i))
        image = (size * stride for size, stride in zip(sizes, self.stride, strict=True))
        whole = blocks.transpose(*pairs, rank, 2 * rank + 1).reshape(batch, *image, filters)
        return whole[:, *kept]

    def _phase_weights(
        self, weights: Tensor, rows: Array, places: Sequence[tuple[Array, Array]]
    ) -> Tensor:
        """`places` holds, for each axis, every tap's phase and position in the new window."""
        filters, *window, depth = weights.shape
        taps, scaling = math.prod(window), weights.info.quantization
        phases, positions = zip(*places, strict=True)
        new_window = [int(each[0]) + 1 for each in positions]
        # An extra tap of zeros stands wherever a phase has none.
        table = np.full((*self.stride, *new_window), taps, np.int32)
        table[*np.ix_(*phases), *np.ix_(*positions)] = np.arange(taps).reshape(window)
        zero = (
            scaling.zero_points(weights.rank).reshape(-1, 1, 1)
            if scaling
            else (self.zero_points or (0, 0))[1]
        )
        zeros = np.full((filters, 1, depth), zero, weights.dtype.numpy)
        padded = weights.stored().reshape(filters, taps, depth).apply(ConcatDescriptor(1), zeros)
        sources = rows[..., None] * (taps + 1) + table.reshape(rows.shape[1], 1, -1)
        picked = padded.reshape(filters * (taps + 1), depth).apply(
            GatherDescriptor(), sources.reshape(rows.size, *new_window)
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
