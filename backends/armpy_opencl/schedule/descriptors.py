"""The layers that scheduling leaves behind, each of which is one kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import attrs

from armpy import Descriptor, TensorInfo
from armpy.expressions import Expression
from armpy.layers import Convolution2dDescriptor, ElementwiseDescriptor
from armpy_opencl.schedule.choices import Choice


@attrs.frozen
class TiledDescriptor(Descriptor):
    """Computes `sums` from an input and packed weights, and stores what `epilogue` makes of them.

    The inputs after those two are the epilogue's operands.
    """

    input_counts = (2, None)
    factor_count: ClassVar[int] = 2

    sums: TensorInfo
    epilogue: Expression
    #: How many integers one multiply-add takes in each 32-bit lane.
    dot: int

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return ElementwiseDescriptor(self.epilogue).infer([self.sums, *inputs[self.factor_count :]])


@attrs.frozen
class TiledMatMulDescriptor(TiledDescriptor):
    """With `packed`, weights lie in blocks of filters; else they are one plain matrix a batch."""

    tile_vectors: int
    packed: bool


@attrs.frozen
class TiledConvolutionDescriptor(TiledDescriptor):
    """Each tap of `window` reads `depth` values. That may run on into the next pixels."""

    tile_vectors: int
    geometry: Convolution2dDescriptor
    window: tuple[int, int]
    depth: int
    #: What the padding holds.
    border: int


@attrs.frozen
class TiledDepthwiseDescriptor(TiledDescriptor):
    geometry: Convolution2dDescriptor
    choice: Choice


@attrs.frozen
class GpuProductDescriptor(TiledDescriptor):
    """A convolution, or without `geometry` a matrix product. Weights end in [depth][filter]."""

    choice: Choice
    zero_points: tuple[int, int]
    geometry: Convolution2dDescriptor | None = None
    window: tuple[int, int] = (1, 1)


@attrs.frozen
class PadImageDescriptor(Descriptor):
    """Pads the rows and columns of a channels-last image, in one pass."""

    padding: tuple[tuple[int, int], tuple[int, int]]
    value: int

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        batch, height, width, channels = inputs[0].shape
        rows, columns = map(sum, self.padding)
        return [inputs[0].with_shape((batch, height + rows, width + columns, channels))]


@attrs.frozen
class PixelPeaksDescriptor(Descriptor):
    """Each pixel's largest magnitude, after a factor for each channel. A NaN counts as infinite."""

    input_counts = (2, 2)

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return [TensorInfo(inputs[0].shape[:3])]


@attrs.frozen
class WinogradInputDescriptor(Descriptor):
    """Gives `[position in tile, tile, channel]`, for output tiles of `size` a side."""

    size: int
    padding: tuple[tuple[int, int], tuple[int, int]]
    #: How many tiles lie down and across an image.
    grid: tuple[int, int]

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        batch, _, _, channels = inputs[0].shape
        tiles = batch * self.grid[0] * self.grid[1]
        return [TensorInfo(((self.size + 2) ** 2, tiles, channels))]


@attrs.frozen
class WinogradOutputDescriptor(TiledDescriptor):
    """Turns products in Winograd's domain into `sums`.

    After the products come the plain weights, the image and its pixels' peaks. A tile whose peaks
    are uneven is summed directly from those instead.
    """

    input_counts = (4, None)
    factor_count = 4

    size: int
    grid: tuple[int, int]
    padding: tuple[tuple[int, int], tuple[int, int]]
