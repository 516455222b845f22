"""Two-dimensional convolutions."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.data_layout import (
    DataLayout,
    between_transposes,
    channels_last,
    channels_last_shape,
    shape_in_layout,
)
from armpy.layers.sliding_window import check_window, window_counts
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.product import ProductDescriptor
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class SlidingProductDescriptor(ProductDescriptor):
    """The fields of a 2d convolution. `padding` is `((top, bottom), (left, right))`."""

    input_counts = (2, 3)

    stride: tuple[int, int] = (1, 1)
    padding: tuple[tuple[int, int], tuple[int, int]] = ((0, 0), (0, 0))
    dilation: tuple[int, int] = (1, 1)
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        check_window(self, self.stride, self.dilation, self.padding)

    def _image_shape(self, inputs: Infos) -> Shape:
        x, weights = inputs[:2]
        if x.rank != 4 or weights.rank != 4:
            raise self.error(f"input and weights have rank 4, not {x} and {weights}")
        return channels_last_shape(x.shape, self.data_layout)

    def _output(self, inputs: Infos, window: Sequence[int], filters: int) -> list[TensorInfo]:
        batch, *image, channels = self._image_shape(inputs)
        counts = window_counts(
            self, image, window, self.stride, self.dilation, self.padding, batch * channels
        )
        shape = shape_in_layout((batch, *counts, filters), self.data_layout)
        return [self.product_info(inputs, shape, filters)]


@attrs.frozen
class Convolution2dDescriptor(SlidingProductDescriptor):
    """Convolves an image with weights, and adds an optional bias.

    Weights are `[filters, height, width, channels / groups]` for NHWC and
    `[filters, channels / groups, height, width]` for NCHW. The basic form is NHWC with no bias.
    """

    groups: int = 1

    def validate(self) -> None:
        super().validate()
        if self.groups < 1:
            raise self.error(f"groups must be at least 1, not {self.groups}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        channels = self._image_shape(inputs)[-1]
        filters, *window, depth = channels_last_shape(inputs[1].shape, self.data_layout)
        if depth * self.groups != channels or filters % self.groups:
            raise self.error(
                f"weights {inputs[1]} in {self.groups} groups do not fit "
                f"the {channels} channels of {inputs[0]}"
            )
        return self._output(inputs, window, filters)

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return self.data_layout == DataLayout.NHWC and super().is_basic(inputs, outputs)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if self.data_layout == DataLayout.NHWC:
            return super().expand(inputs, outputs)
        x, weights, *bias = inputs
        inner = attrs.evolve(self, data_layout=DataLayout.NHWC)
        return [between_transposes(inner, x, channels_last(weights), *bias, output=outputs[0])]


@attrs.frozen
class DepthwiseConvolution2dDescriptor(SlidingProductDescriptor):
    """Convolves each channel alone.

    Weights are `[1, height, width, channels * multiplier]` in both layouts.
    """

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        channels = self._image_shape(inputs)[-1]
        one, *window, filters = inputs[1].shape
        if one != 1 or not channels or filters % channels:
            raise self.error(
                f"weights {inputs[1]} do not fit the {channels} channels of {inputs[0]}"
            )
        return self._output(inputs, window, filters)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, weights, *bias = inputs
        groups = channels_last_shape(x.shape, self.data_layout)[-1]
        grouped = Convolution2dDescriptor(groups=groups, **attrs.asdict(self, recurse=False))
        order = (3, 1, 2, 0) if self.data_layout == DataLayout.NHWC else (3, 0, 1, 2)
        return [x.apply(grouped, weights.transpose(*order), *bias, output=outputs[0])]
