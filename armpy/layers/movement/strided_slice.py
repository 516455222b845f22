"""The StridedSlice layer, which is TensorFlow's way to write a NumPy index."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.reshape import ReshapeDescriptor
from armpy.network.primitives.slice import indexed_shape, slice_for_index
from armpy.tensor import TensorInfo


@attrs.frozen
class StridedSliceDescriptor(Descriptor):
    """Indexes one input as NumPy does, with `begin[i]:end[i]:stride[i]` as item `i` of the index.

    Bit `i` of a mask changes item `i`. If several masks have that bit set, `ellipsis_mask` comes
    first, then `new_axis_mask`, then `shrink_axis_mask`.

    Attributes:
        begin: The start of each item. A negative one counts from the end.
        end: The end of each item, which is not included.
        stride: The step of each item. None means 1.
        begin_mask: The items whose start is left out, as in `:end`.
        end_mask: The items whose end is left out, as in `begin:`.
        ellipsis_mask: The item that is `...`.
        new_axis_mask: The items that are `None`, and so add an axis of size 1.
        shrink_axis_mask: The items that are the integer `begin[i]`, and so remove their axis.

    Raises:
        InvalidLayerError: If `begin`, `end` and `stride` differ in length, or NumPy would refuse
            the index.
    """

    begin: tuple[int, ...]
    end: tuple[int, ...]
    stride: tuple[int, ...] | None = None
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def validate(self) -> None:
        if len({len(each) for each in (self.begin, self.end, self.stride) if each is not None}) > 1:
            raise self.error("begin, end and stride differ in length")

    def _item(self, position: int) -> Any:
        bit = 1 << position
        if self.ellipsis_mask & bit:
            return ...
        if self.new_axis_mask & bit:
            return None
        start = None if self.begin_mask & bit else self.begin[position]
        if self.shrink_axis_mask & bit:
            return 0 if start is None else start
        stop = None if self.end_mask & bit else self.end[position]
        return slice(start, stop, self.stride[position] if self.stride else 1)

    @property
    def key(self) -> tuple[Any, ...]:
        """The NumPy index that this layer stands for."""
        return tuple(map(self._item, range(len(self.begin))))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        try:
            piece = slice_for_index(x.shape, self.key)
        except (IndexError, ValueError) as error:
            raise self.error(f"{x} cannot be indexed so: {error}") from None
        return ReshapeDescriptor(indexed_shape(piece.size, self.key)).infer(piece.infer(inputs))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        return [inputs[0][self.key]]
