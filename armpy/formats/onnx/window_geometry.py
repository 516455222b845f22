"""The geometry that convolution and pooling share."""

from __future__ import annotations

from typing import Any, Literal

import attrs

from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.formats.onnx.registration import Ints
from armpy.layers.positions import positions
from armpy.layers.sliding_window import Pair, same_padding, window_span
from armpy.network import Network, Tensor
from armpy.network.primitives.strided_copy import contiguous_strides

AutoPad = Literal["", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


@attrs.frozen
class WindowAxis:
    """How a window moves along one axis of an image."""

    window: int = 1
    stride: int = 1
    padding: Pair = (0, 0)
    dilation: int = 1

    def spare(self, size: int) -> int:
        """How far the window can move along an axis of this size."""
        return size + sum(self.padding) - window_span(self.window, self.dilation)

    def count(self, size: int) -> int:
        """How many windows fit an axis of this size."""
        return self.spare(size) // self.stride + 1


def window_axes(
    x: Tensor, window: Ints, strides: Ints, pads: Ints, dilations: Ints, auto_pad: AutoPad
) -> list[WindowAxis]:
    """The geometry for a channels-first input, from attributes that are empty where omitted."""
    rank = x.rank - 2
    strides, dilations, pads = (
        strides or [1] * rank,
        dilations or [1] * rank,
        pads or [0] * 2 * rank,
    )
    require(
        0 < rank == len(window) == len(strides) == len(dilations) == len(pads) / 2,
        f"window {window}, strides {strides}, dilations {dilations} and pads {pads} "
        f"do not all fit {x.info}",
    )
    require(
        all(n > 0 for n in (*window, *strides, *dilations)),
        "a window, stride or dilation is below 1",
    )
    axes = []
    for i, size in enumerate(x.shape[2:]):
        padding = (0, 0) if auto_pad == "VALID" else (pads[i], pads[rank + i])
        if auto_pad.startswith("SAME"):
            small, large = same_padding(size, window[i], strides[i], dilations[i])
            padding = (small, large) if auto_pad == "SAME_UPPER" else (large, small)
        axes.append(WindowAxis(window[i], strides[i], padding, dilations[i]))
    return axes


def window_cells(network: Network, axes: list[WindowAxis], counts: Ints) -> list[Tensor]:
    """For each axis, the image coordinate of every cell of every window.

    The tensors broadcast to one that is indexed by the cell's place in the window, and then by the
    window's place in the output.
    """
    rank, cells = len(axes), []
    for i, (axis, count) in enumerate(zip(axes, counts, strict=True)):
        taps = positions(network, axis.window).along(i, 2 * rank)
        places = positions(network, count).along(rank + i, 2 * rank)
        cells.append(taps * axis.dilation + (places * axis.stride - axis.padding[0]))
    return cells


def flat_cells(cells: list[Tensor], image: Ints) -> Tensor:
    """The row-major position of each cell in an image. One outside it moves to the edge."""

    def position(*coordinates: Symbol) -> Symbol:
        axes = zip(coordinates, image, contiguous_strides(image), strict=True)
        first, *others = (call("clip", at, 0, size - 1) * stride for at, size, stride in axes)
        return sum(others, first)

    return cells[0].map(position, *cells[1:])


def window_fields(axes: list[WindowAxis]) -> dict[str, Any]:
    """The geometry as a descriptor's fields. A 1-D window becomes a 2-D one of height 1."""
    axes = [WindowAxis(), *axes] if len(axes) == 1 else axes
    return {
        name: tuple(getattr(axis, name) for axis in axes) for name in attrs.fields_dict(WindowAxis)
    }


def as_image(x: Tensor) -> Tensor:
    """Make a channels-last 1-D signal an image of one row."""
    return x[:, None] if x.rank == 3 else x


def from_image(image: Tensor, rank: int) -> Tensor:
    """Undo `as_image` for an input that had this rank."""
    return image[:, 0] if rank == 3 else image
