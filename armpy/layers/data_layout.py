"""Where an image keeps its channels, and how to move them."""

from __future__ import annotations

import enum

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.tensor import Shape, TensorInfo


class DataLayout(enum.StrEnum):
    """Where an image keeps its channels. The names also serve for other numbers of spatial axes.

    Attributes:
        NHWC: Channels last: (batch, height, width, channels).
        NCHW: Channels first: (batch, channels, height, width).
    """

    NHWC = "nhwc"
    NCHW = "nchw"


def channels_last(x: Tensor) -> Tensor:
    """Move the channels from axis 1 to the end."""
    return x.transpose(0, *range(2, x.rank), 1)


def channels_first(x: Tensor) -> Tensor:
    """Move the channels from the end to axis 1."""
    return x.transpose(0, x.rank - 1, *range(1, x.rank - 1))


def channels_last_shape(shape: Shape, layout: DataLayout | str) -> Shape:
    """The shape that an image in this layout would have with its channels last."""
    return shape if layout == DataLayout.NHWC else (shape[0], *shape[2:], shape[1])


def shape_in_layout(shape: Shape, layout: DataLayout | str) -> Shape:
    """The inverse of `channels_last_shape`."""
    return shape if layout == DataLayout.NHWC else (shape[0], shape[-1], *shape[1:-1])


def between_transposes(layer: Descriptor, x: Tensor, *others: Tensor, output: TensorInfo) -> Tensor:
    """Apply a channels-last layer where `x` and the `output` have their channels first."""
    [inner] = TransposeDescriptor((0, *range(2, output.rank), 1)).infer([output])
    return channels_first(channels_last(x).apply(layer, *others, output=inner))
