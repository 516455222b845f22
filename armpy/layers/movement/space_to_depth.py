"""Layers that move blocks of elements between the batch, the image and the channels."""

from __future__ import annotations

import enum
import math

import attrs

from armpy.layers.data_layout import DataLayout
from armpy.layers.movement.block_checks import block_count
from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import StridedCopyDescriptor, StridedView
from armpy.network.primitives.transpose import TransposeDescriptor
from armpy.tensor import Shape, TensorInfo


class DepthOrder(enum.StrEnum):
    """What varies slowest along the deep channel axis: the place in the block, or the channel."""

    DCR = "dcr"
    CRD = "crd"


def _walk(sizes: dict[str, int], source: str, result: str) -> StridedView:
    """The transpose between two orders of axes, each of which is named by a letter."""
    order = tuple(map(source.index, result))
    return TransposeDescriptor(order).view(tuple(sizes[name] for name in source))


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
        sizes |= {name: block_count(self, sizes[name], self.block_size) for name in "hw"}
        return sizes, self._axes(deep=False), self._axes(deep=True)


@attrs.frozen
class DepthToSpaceDescriptor(_DepthBlocks):
    """Spreads the channels of each pixel over a square block. It undoes SpaceToDepth."""

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        sizes, block = self._sizes(shape), self.block_size
        sizes["c"] = block_count(self, block_count(self, sizes["c"], block), block)
        return sizes, self._axes(deep=True), self._axes(deep=False)
