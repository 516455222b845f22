"""The Broadcast layer."""

from __future__ import annotations

import attrs

from armpy.layers.movement.tile import tiled_view
from armpy.network.descriptor import Infos
from armpy.network.primitives.reshape import ReshapeDescriptor
from armpy.network.primitives.strided_copy import StridedCopyDescriptor, StridedView
from armpy.sizes import same
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class BroadcastDescriptor(StridedCopyDescriptor):
    """Repeats one input until it fills a larger shape.

    The input's axes are matched with the output's from the end, and leading sizes of 1 are added or
    dropped as needed. Unlike in NumPy, any size can be repeated to a multiple of itself:
    `[1, 2, 3]` becomes `[1, 2, 3, 1, 2, 3]` in a size of 6.

    Attributes:
        shape: The output's shape.
        axes: The output's axes that the input lacks, counted from 0. The matching skips them.

    Raises:
        InvalidLayerError: If a size is negative or is not a multiple of the input's, an axis is out
            of range or listed twice, or the input has too many axes.

    Examples:
        >>> layer = armpy.layers.BroadcastDescriptor((2, 3), axes=(1,))
        >>> armpy.run_layer(layer, np.int32([1, 2]), backend="CpuRef").tolist()
        [[1, 1, 1], [2, 2, 2]]
    """

    shape: tuple[int, ...]
    axes: tuple[int, ...] = ()

    def validate(self) -> None:
        rank = len(self.shape)
        if any(size < 0 for size in self.shape):
            raise self.error(f"a size in {self.shape} is negative")
        if len(self.axes) > rank:
            raise self.error(f"too many axes: {len(self.axes)} for an output of rank {rank}")
        for axis in self.axes:
            if not 0 <= axis < rank:
                raise self.error(f"axis {axis} is out of range for rank {rank}")
        self.axes_of(self.axes, rank)

    def _facing(self, shape: Shape) -> Shape:
        """The input's size on each axis of the output."""
        rank = len(self.shape) - len(self.axes)
        if any(size != 1 for size in shape[: max(len(shape) - rank, 0)]):
            raise self.error(f"the input's rank is too high: {shape} must fit in {rank} axes")
        sizes = iter(((1,) * rank + shape)[len(shape) :])
        return tuple(1 if axis in self.axes else next(sizes) for axis in range(len(self.shape)))

    def view(self, shape: Shape) -> StridedView:
        facing, counts = self._facing(shape), []
        for axis, (size, total) in enumerate(zip(facing, self.shape, strict=True)):
            counts.append(1 if same(size, total) else total // (size or 1))
            if counts[-1] * size != total:
                raise self.error(
                    f"size {total} on axis {axis} is not a multiple of the input's {size}"
                )
        return tiled_view(facing, counts)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        self.view(x.shape)
        [widened] = ReshapeDescriptor(self._facing(x.shape)).infer(inputs)
        return [widened.with_shape(self.shape)]
