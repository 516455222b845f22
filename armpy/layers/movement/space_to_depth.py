"""SpaceToDepth and DepthToSpace, which move blocks of pixels between the image and the channels."""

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
    """How a block's pixels are ordered among the channels, in SpaceToDepth and DepthToSpace.

    Attributes:
        DCR: By the row in the block, then the column, then the channel, as in TensorFlow.
        CRD: By the channel, then the row in the block, then the column, as in PyTorch.
    """

    DCR = "dcr"
    CRD = "crd"


def _walk(sizes: dict[str, int], source: str, result: str) -> StridedView:
    """The transpose between two orders of axes, each of which is named by a letter."""
    order = tuple(map(source.index, result))
    return TransposeDescriptor(order).view(tuple(sizes[name] for name in source))


@attrs.frozen
class _DepthBlocks(StridedCopyDescriptor):
    """Both layers are one transpose of six axes, each of which is named by a letter.

    `n` is the batch, `h` and `w` are the block's row and column, `y` and `x` are the row and column
    within the block, and `c` is the channel.
    """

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
        """The letters that make up each axis of the tensor with more channels, or of the other."""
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
    """Moves each square block of an image's pixels into the channels of one pixel.

    The one input has rank 4. Its height and width are divided by `block_size`, and its channels are
    multiplied by the square of that.

    Attributes:
        block_size: The height and width of a block.
        data_layout: Whether the channels are the last axis, or follow the batch.
        order: How a block's pixels are ordered among the output's channels.

    Raises:
        InvalidLayerError: If the input's rank is not 4, or its height or width cannot be cut into
            blocks of this size.
    """

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        sizes = self._sizes(shape)
        sizes |= {name: block_count(self, sizes[name], self.block_size) for name in "hw"}
        return sizes, self._axes(deep=False), self._axes(deep=True)


@attrs.frozen
class DepthToSpaceDescriptor(_DepthBlocks):
    """Spreads the channels of each pixel over a square block of pixels. It undoes SpaceToDepth.

    The one input has rank 4. Its height and width are multiplied by `block_size`, and its channels
    are divided by the square of that.

    Attributes:
        block_size: The height and width of a block.
        data_layout: Whether the channels are the last axis, or follow the batch.
        order: How a block's pixels are ordered among the input's channels.

    Raises:
        InvalidLayerError: If the input's rank is not 4, or its channels cannot be spread over
            blocks of this size.
    """

    def _cut(self, shape: Shape) -> tuple[dict[str, int], list[str], list[str]]:
        sizes, block = self._sizes(shape), self.block_size
        sizes["c"] = block_count(self, block_count(self, sizes["c"], block), block)
        return sizes, self._axes(deep=True), self._axes(deep=False)
