"""The layers that scheduling leaves behind, each of which is one kernel."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy import Descriptor, TensorInfo
from armpy.expressions import Expression
from armpy.layers import Convolution2dDescriptor, ElementwiseDescriptor


@attrs.frozen
class TiledDescriptor(Descriptor):
    """Computes `sums` from an input and packed weights, and stores what `epilogue` makes of them.

    The inputs after those two are the epilogue's operands.
    """

    input_counts = (2, None)

    sums: TensorInfo
    epilogue: Expression
    #: How many integers one multiply-add takes in each 32-bit lane.
    dot: int

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        return ElementwiseDescriptor(self.epilogue).infer([self.sums, *inputs[2:]])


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


@attrs.frozen
class PadImageDescriptor(Descriptor):
    """Pads the rows and columns of a channels-last image, in one pass."""

    padding: tuple[tuple[int, int], tuple[int, int]]
    value: int

    def infer(self, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
        batch, height, width, channels = inputs[0].shape
        rows, columns = map(sum, self.padding)
        return [inputs[0].with_shape((batch, height + rows, width + columns, channels))]
