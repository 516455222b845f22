"""Pooling over more than two axes, built from Pooling2d."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.layers.data_layout import (
    DataLayout,
    between_transposes,
    channels_last_shape,
    shape_in_layout,
)
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.image.pooling import (
    OutputShapeRounding,
    PaddingMethod,
    Pooling2dDescriptor,
    PoolingAlgorithm,
)
from armpy.layers.sliding_window import Pair, check_window
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class PoolingNdDescriptor(RealValuedDescriptor):
    """Pooling over any number of spatial axes, which expands to pooling one axis at a time."""

    algorithm: PoolingAlgorithm | str
    window: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[Pair, ...]
    dilation: tuple[int, ...]
    padding_method: PaddingMethod | str = attrs.field(default=PaddingMethod.EXCLUDE, kw_only=True)
    output_shape_rounding: OutputShapeRounding | str = attrs.field(
        default=OutputShapeRounding.FLOOR, kw_only=True
    )
    data_layout: DataLayout | str = attrs.field(default=DataLayout.NHWC, kw_only=True)

    def validate(self) -> None:
        check_window(self, self.stride, self.dilation, self.padding)
        if any(size < 1 for size in self.window):
            raise self.error(f"window {self.window} must be at least 1")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if x.rank != len(self.window) + 2:
            raise self.error(f"the input is a tensor of rank {len(self.window) + 2}, not {x}")
        batch, *image, channels = channels_last_shape(x.shape, self.data_layout)
        element = TensorInfo((), DataType.FLOAT32 if x.quantization else x.dtype)
        lines = [
            self._line(i).infer([element.with_shape((1, 1, size, 1))])[0]
            for i, size in enumerate(image)
        ]
        shape = shape_in_layout(
            (batch, *(line.shape[2] for line in lines), channels), self.data_layout
        )
        return [(x if x.quantization else lines[0]).with_shape(shape)]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        if self.data_layout == DataLayout.NCHW:
            inner = attrs.evolve(self, data_layout=DataLayout.NHWC)
            return [between_transposes(inner, x, output=outputs[0])]
        for i in range(len(self.window)):
            before, size, after = x.shape[: i + 1], x.shape[i + 1], x.shape[i + 2 :]
            line = x.reshape(math.prod(before), 1, size, math.prod(after)).apply(self._line(i))
            x = line.reshape(*before, line.shape[2], *after)
        return [x]

    def _line(self, i: int) -> Pooling2dDescriptor:
        """The pooling along spatial axis `i` alone, for an image that is one row high."""
        return Pooling2dDescriptor(
            self.algorithm,
            (1, self.window[i]),
            (1, self.stride[i]),
            ((0, 0), self.padding[i]),
            (1, self.dilation[i]),
            self.padding_method,
            self.output_shape_rounding,
        )


@attrs.frozen
class Pooling3dDescriptor(PoolingNdDescriptor):
    """Reduces each window of a volume to one value, channel by channel.

    It is Pooling2d with a depth axis before the height, so its one input and its output have rank
    5.

    Attributes:
        algorithm: What to compute from each window.
        window: The window's depth, height and width.
        stride: How far the window moves at each step, on each of those three axes.
        padding: How far the window may reach outside, as one `(before, after)` for each of them.
        dilation: The distance between the window's cells, on each of them.
        padding_method: Whether padding counts towards the divisor of a mean.
        output_shape_rounding: Whether to keep a last window that reaches beyond the padding.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If a window, stride or dilation is below 1, the padding is negative, the
            window is larger than the padded volume, or the input's rank or type does not fit.
    """

    algorithm: PoolingAlgorithm | str
    window: tuple[int, int, int]
    stride: tuple[int, int, int] = (1, 1, 1)
    padding: tuple[Pair, Pair, Pair] = ((0, 0), (0, 0), (0, 0))
    dilation: tuple[int, int, int] = (1, 1, 1)
