"""Layers that move blocks of elements between the batch, the image and the channels."""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Sequence

import attrs

from armpy.layers.data_layout import DataLayout
from armpy.layers.movement.pad import PadDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.views import (
    StridedCopyDescriptor,
    StridedView,
    TransposeDescriptor,
)
from armpy.tensor import Shape, TensorInfo


class DepthOrder(enum.StrEnum):
    """What varies slowest along the deep channel axis: the place in the block, or the channel."""

    DCR = "dcr"
    CRD = "crd"


def _divided(layer: Descriptor, size: int, block: int) -> int:
    if block < 1 or size % block:
        raise layer.error(f"a size of {size} cannot be cut into blocks of {block}")
    return size // block


def _require_scales_off(layer: Descriptor, x: TensorInfo, axes: Sequence[int]) -> None:
    axis = x.quantization.axis if x.quantization else None
    if axis is not None and axis % x.rank in axes:
        raise layer.error(f"it rearranges the axis that {x} is quantised along")


def _walk(sizes: dict[str, int], source: str, result: str) -> StridedView:
    """The transpose between two orders of axes, each of which is named by a letter."""
    order = tuple(map(source.index, result))
    return TransposeDescriptor(order).view(tuple(sizes[name] for name in source))


@attrs.frozen
class ChannelShuffleDescriptor(StridedCopyDescriptor):
    """Cuts `axis` into `groups` equal runs and interleaves them."""

    groups: int
    axis: int = -1

    def view(self, shape: Shape) -> StridedView:
        axis = self.axis_of(self.axis, len(shape))
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        sizes = (outer, self.groups, _divided(self, shape[axis], self.groups), inner)
        return TransposeDescriptor((0, 2, 1, 3)).view(sizes)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.view(x.shape)
        _require_scales_off(self, x, [self.axis % x.rank])
        return [x.with_shape(x.shape)]


@attrs.frozen
class _DepthBlocks(StridedCopyDescriptor):
    """Its axes are batch n, block row h and column w, y and x within a block, and channel c."""

    block_size: int
    data_layout: DataLayout | str = DataLayout.NHWC
    order: DepthOrder | str = DepthOrder.DCR

    def _sizes(self, shape: Shape) -> dict[str, int]:
        if len(shape) != 4:
            raise self.error(f"it takes a tensor of rank 4, not shape {shape}")
        return dict(
            zip(self.data_layout.lower(), shape, strict=True), y=self.block_size, x=self.block_size
        )

    def _axes(self, deep: bool) -> list[str]:
        """The axes that make up each of the four of the deep tensor, or of the wide one."""
        depth = "yxc" if self.order == DepthOrder.DCR else "cyx"
        merged = {"c": depth} if deep else {"h": "hy", "w": "wx"}
        return [merged.get(name, name) for name in self.data_layout.lower()]

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        """The size of every axis, and how the input and the output group them."""
        raise NotImplementedError

    def view(self, shape: Shape) -> StridedView:
        sizes, source, result = self._cut(shape)
        return _walk(sizes, "".join(source), "".join(result))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        sizes, _, result = self._cut(inputs[0].shape)
        return [inputs[0].with_shape(math.prod(sizes[name] for name in axis) for axis in result)]


@attrs.frozen
class SpaceToDepthDescriptor(_DepthBlocks):
    """Moves each square block of an image into the channels of one pixel."""

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        sizes = self._sizes(shape)
        sizes |= {name: _divided(self, sizes[name], self.block_size) for name in "hw"}
        return sizes, self._axes(deep=False), self._axes(deep=True)


@attrs.frozen
class DepthToSpaceDescriptor(_DepthBlocks):
    """Spreads the channels of each pixel over a square block. It undoes SpaceToDepth."""

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        sizes, block = self._sizes(shape), self.block_size
        sizes["c"] = _divided(self, _divided(self, sizes["c"], block), block)
        return sizes, self._axes(deep=True), self._axes(deep=False)


@attrs.frozen
class _BatchBlocks(Descriptor):
    block_shape: tuple[int, ...]

    def _check(self, pairs: Sequence[Shape] | None) -> None:
        if min(self.block_shape, default=0) < 1:
            raise self.error(f"the block shape {self.block_shape} must be at least 1 on each axis")
        if pairs is not None and (len(pairs) != len(self.block_shape) or min(map(min, pairs)) < 0):
            raise self.error(f"it takes one pair for each image axis, none negative, not {pairs}")

    def _per_axis(
        self, x: TensorInfo, layout: str, pairs: Sequence[tuple[int, int]] | None
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The block size and the margins on every axis of `x`."""
        if x.rank != len(self.block_shape) + 2:
            raise self.error(f"the block shape {self.block_shape} does not fit {x}")
        channels = x.rank - 1 if layout == DataLayout.NHWC else 1
        _require_scales_off(self, x, [axis for axis in range(x.rank) if axis != channels])
        blocks, margins = [1, *self.block_shape], [(0, 0), *(pairs or [(0, 0)] * (x.rank - 2))]
        blocks.insert(channels, 1)
        margins.insert(channels, (0, 0))
        return blocks, margins


@attrs.frozen
class SpaceToBatchDescriptor(_BatchBlocks):
    """Pads the image axes with zeros, then makes one batch of each place in a block."""

    pad_list: tuple[tuple[int, int], ...] | None = None
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        self._check(self.pad_list)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        blocks, margins = self._per_axis(inputs[0], self.data_layout, self.pad_list)
        [x] = PadDescriptor(tuple(margins)).infer(inputs)
        batch, *counts = (_divided(self, *pair) for pair in zip(x.shape, blocks, strict=True))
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
    """Interleaves batches into blocks, then crops the image axes. It undoes SpaceToBatch."""

    crops: tuple[tuple[int, int], ...] | None = None
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        self._check(self.crops)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        blocks, margins = self._per_axis(x, self.data_layout, self.crops)
        counts = (_divided(self, x.shape[0], math.prod(blocks)), *x.shape[1:])
        shape = [
            n * block - sum(pair) for n, block, pair in zip(counts, blocks, margins, strict=True)
        ]
        if min(shape) < 0:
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
