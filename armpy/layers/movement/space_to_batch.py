"""SpaceToBatch and BatchToSpace, which move blocks of pixels between the image and the batch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import attrs

from armpy.layers.data_layout import DataLayout
from armpy.layers.movement.block_checks import block_count, refuse_scales_along
from armpy.layers.movement.pad import PadDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class _BatchBlocks(Descriptor):
    """The field and the checks that SpaceToBatch and BatchToSpace share."""

    block_shape: tuple[int, ...]

    def _check(self, pairs: Sequence[Shape] | None) -> None:
        if min(self.block_shape, default=0) < 1:
            raise self.error(f"the block shape {self.block_shape} must be at least 1 on each axis")
        if pairs is not None and (
            len(pairs) != len(self.block_shape) or any(n < 0 for pair in pairs for n in pair)
        ):
            raise self.error(f"it takes one pair for each image axis, none negative, not {pairs}")

    def _per_axis(
        self, x: TensorInfo, layout: str, pairs: Sequence[tuple[int, int]] | None
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The block size and the margins on every axis of `x`."""
        if x.rank != len(self.block_shape) + 2:
            raise self.error(f"the block shape {self.block_shape} does not fit {x}")
        channels = x.rank - 1 if layout == DataLayout.NHWC else 1
        refuse_scales_along(self, x, [axis for axis in range(x.rank) if axis != channels])
        blocks, margins = [1, *self.block_shape], [(0, 0), *(pairs or [(0, 0)] * (x.rank - 2))]
        blocks.insert(channels, 1)
        margins.insert(channels, (0, 0))
        return blocks, margins


@attrs.frozen
class SpaceToBatchDescriptor(_BatchBlocks):
    """Pads an image with zeros, cuts it into blocks, and makes a batch of each place in a block.

    The one input has a batch axis, a channel axis, and one spatial axis for each item of
    `block_shape`. The output's batch is ordered by the place in the block, and then by the input's
    batch.

    Attributes:
        block_shape: The block's size on each spatial axis.
        pad_list: The zeros to add first, as one `(before, after)` for each spatial axis.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If a block size is below 1 or does not divide its padded axis, the
            padding is negative, the fields do not fit the input's rank, or the input is quantised
            along an axis other than the channels.
    """

    pad_list: tuple[tuple[int, int], ...] | None = None
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        self._check(self.pad_list)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        blocks, margins = self._per_axis(inputs[0], self.data_layout, self.pad_list)
        [x] = PadDescriptor(tuple(margins)).infer(inputs)
        batch, *counts = (block_count(self, *pair) for pair in zip(x.shape, blocks, strict=True))
        return [x.with_shape((batch * math.prod(blocks), *counts))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x], [output] = inputs, outputs
        blocks, margins = self._per_axis(x.info, self.data_layout, self.pad_list)
        padded = x.apply(PadDescriptor(tuple(margins))).stored()
        pairs = zip((x.shape[0], *output.shape[1:]), blocks, strict=True)
        cut = padded.reshape(*itertools.chain(*pairs))
        moved = cut.transpose(*range(1, cut.rank, 2), *range(0, cut.rank, 2))
        return [moved.reshape(*output.shape).labelled(output.quantization)]


@attrs.frozen
class BatchToSpaceDescriptor(_BatchBlocks):
    """Interleaves batches into blocks of an image, and then crops it. It undoes SpaceToBatch.

    The one input has a batch axis, a channel axis, and one spatial axis for each item of
    `block_shape`. The output's batch is the input's, divided by the number of places in a block.

    Attributes:
        block_shape: The block's size on each spatial axis.
        crops: What to remove afterwards, as one `(before, after)` for each spatial axis.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If a block size is below 1, the batch does not make whole blocks, a crop
            is negative or too large, the fields do not fit the input's rank, or the input is
            quantised along an axis other than the channels.
    """

    crops: tuple[tuple[int, int], ...] | None = None
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        self._check(self.crops)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        blocks, margins = self._per_axis(x, self.data_layout, self.crops)
        counts = (block_count(self, x.shape[0], math.prod(blocks)), *x.shape[1:])
        shape = [
            n * block - sum(pair) for n, block, pair in zip(counts, blocks, margins, strict=True)
        ]
        if any(size < 0 for size in shape):
            raise self.error(f"crops {self.crops} remove more than the image holds")
        return [x.with_shape(shape)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x], [output] = inputs, outputs
        blocks, margins = self._per_axis(x.info, self.data_layout, self.crops)
        counts = (output.shape[0], *x.shape[1:])
        order = (n for axis in range(x.rank) for n in (x.rank + axis, axis))
        moved = x.stored().reshape(*blocks, *counts).transpose(*order)
        whole = moved.reshape(*map(math.prod, zip(counts, blocks, strict=True)))
        kept = (
            slice(start, start + n) for (start, _), n in zip(margins, output.shape, strict=True)
        )
        return [whole[tuple(kept)].labelled(output.quantization)]
