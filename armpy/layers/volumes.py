"""Convolution and pooling over more than two axes, built from the 2d layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import attrs

from armpy.layers.convolution import Convolution2dDescriptor
from armpy.layers.descriptor import Descriptor, Infos, RealValuedDescriptor
from armpy.layers.joining import ConcatDescriptor
from armpy.layers.padding import PadDescriptor
from armpy.layers.pooling import (
    OutputShapeRounding,
    PaddingMethod,
    Pooling2dDescriptor,
    PoolingAlgorithm,
)
from armpy.layers.products import ProductDescriptor
from armpy.layers.windows import (
    DataLayout,
    Pair,
    between_transposes,
    channels_last,
    channels_last_shape,
    check_window,
    shape_in_layout,
    window_counts,
)
from armpy.tensor import DataType, Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


@attrs.frozen
class GroupedProductDescriptor(ProductDescriptor):
    """What plain and transposed convolutions share, for two or more spatial axes."""

    input_counts = (2, 3)

    stride: tuple[int, ...]
    padding: tuple[Pair, ...]
    dilation: tuple[int, ...]
    data_layout: DataLayout | str = attrs.field(default=DataLayout.NHWC, kw_only=True)
    groups: int = attrs.field(default=1, kw_only=True)

    def validate(self) -> None:
        check_window(self, self.stride, self.dilation, self.padding)
        if self.groups < 1:
            raise self.error(f"groups must be at least 1, not {self.groups}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        (x, weights), rank = inputs[:2], len(self.stride) + 2
        if x.rank != rank or weights.rank != rank:
            raise self.error(f"input and weights have rank {rank}, not {x} and {weights}")
        batch, *image, channels = channels_last_shape(x.shape, self.data_layout)
        filters, *window, depth = channels_last_shape(weights.shape, self.data_layout)
        if depth * self.groups != channels or filters % self.groups:
            raise self.error(
                f"weights {weights} in {self.groups} groups do not fit "
                f"the {channels} channels of {x}"
            )
        shape = (batch, *self._output_image(image, window), filters)
        return [self.product_info(inputs, shape_in_layout(shape, self.data_layout), filters)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        (x, weights, *bias), [output] = inputs, outputs
        if self.data_layout == DataLayout.NCHW:
            inner = attrs.evolve(self, data_layout=DataLayout.NHWC)
            return [between_transposes(inner, x, channels_last(weights), *bias, output=output)]
        if self.zero_points is not None:
            x, weights = x.stored(), weights.stored()
        scaling = weights.info.quantization
        if output.is_per_axis or (scaling and (scaling.axis or 0) % weights.rank):
            # These scales would not survive the rearranging.
            return RealValuedDescriptor.expand(self, inputs, outputs)
        return [self._rearranged(x, weights, bias, output)]

    def _output_image(self, image: Sequence[int], window: Sequence[int]) -> Shape:
        raise NotImplementedError

    def _rearranged(
        self, x: Tensor, weights: Tensor, bias: Sequence[Tensor], output: TensorInfo
    ) -> Tensor:
        """The channels-last layer as one simpler convolution, with the same types and bias."""
        raise NotImplementedError

    def _convolution(self, stride: Shape, padding: tuple[Pair, ...], dilation: Shape) -> Descriptor:
        kind: Callable[..., Descriptor] = (
            Convolution2dDescriptor if len(stride) == 2 else ConvolutionNdDescriptor
        )
        return kind(
            stride,
            padding,
            dilation,
            groups=self.groups,
            zero_points=self.zero_points,
            arithmetic=self.arithmetic,
        )


@attrs.frozen
class ConvolutionNdDescriptor(GroupedProductDescriptor):
    """A convolution over three or more axes. The first one's taps become channels."""

    def _output_image(self, image: Sequence[int], window: Sequence[int]) -> Shape:
        return window_counts(self, image, window, self.stride, self.dilation, self.padding)

    def _rearranged(
        self, x: Tensor, weights: Tensor, bias: Sequence[Tensor], output: TensorInfo
    ) -> Tensor:
        (batch, count, *plane), (filters, taps, *window, depth) = output.shape, weights.shape
        if any(self.padding[0]):
            pairs = ((0, 0), self.padding[0], *[(0, 0)] * (x.rank - 2))
            x = x.apply(PadDescriptor(pairs, value=self.zero_points[0] if self.zero_points else 0))
        image = (batch * count, *x.shape[2:-1])
        first, *others = (
            x[:, tap * self.dilation[0] :: self.stride[0]][:, :count].reshape(
                math.prod(image) * self.groups, depth
            )
            for tap in range(taps)
        )
        stacked = first.apply(ConcatDescriptor(1), *others) if others else first
        ordered = weights.stored().transpose(0, *range(2, x.rank - 1), 1, x.rank - 1)
        scaling = weights.info.quantization
        if scaling and scaling.axis is not None:
            scaling = attrs.evolve(scaling, axis=0)
        planes = stacked.reshape(*image, taps * x.shape[-1]).apply(
            self._convolution(self.stride[1:], self.padding[1:], self.dilation[1:]),
            ordered.reshape(filters, *window, taps * depth).labelled(scaling),
            *bias,
            output=output.with_shape((batch * count, *plane)),
        )
        return planes.reshape(*output.shape)


@attrs.frozen
class Convolution3dDescriptor(ConvolutionNdDescriptor):
    """Convolution2d with a depth axis before the height, in the input and in the weights."""

    stride: tuple[int, int, int] = (1, 1, 1)
    padding: tuple[Pair, Pair, Pair] = ((0, 0), (0, 0), (0, 0))
    dilation: tuple[int, int, int] = (1, 1, 1)


@attrs.frozen
class PoolingNdDescriptor(RealValuedDescriptor):
    """Pooling over any number of axes. Every algorithm can take one axis after another."""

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
        if min(self.window) < 1:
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
    """Pooling2d with a depth axis before the height."""

    algorithm: PoolingAlgorithm | str
    window: tuple[int, int, int]
    stride: tuple[int, int, int] = (1, 1, 1)
    padding: tuple[Pair, Pair, Pair] = ((0, 0), (0, 0), (0, 0))
    dilation: tuple[int, int, int] = (1, 1, 1)
