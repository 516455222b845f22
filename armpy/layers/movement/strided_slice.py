"""Layers that are slices under another description."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.views import (
    ReshapeDescriptor,
    SliceDescriptor,
    StridedCopyDescriptor,
    StridedView,
    slice_for_index,
)
from armpy.tensor import Shape, TensorInfo


@attrs.frozen
class ReverseDescriptor(StridedCopyDescriptor):
    """Reverses the order of the elements along `axes`. None means all."""

    axes: tuple[int, ...] | None = None

    def _slice(self, shape: Shape) -> SliceDescriptor:
        axes = self.axes_of(self.axes, len(shape))
        key = [slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape))]
        return slice_for_index(shape, key)

    def view(self, shape: Shape) -> StridedView:
        return self._slice(shape).view(shape)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return self._slice(inputs[0].shape).infer(inputs)


@attrs.frozen
class SplitDescriptor(Descriptor):
    """Cuts `axis` into consecutive pieces of these `sizes`, one for each output."""

    sizes: tuple[int, ...]
    axis: int = 0

    def validate(self) -> None:
        if min(self.sizes, default=-1) < 0:
            raise self.error(f"it takes one or more sizes, none negative, not {self.sizes}")

    def _slices(self, x: TensorInfo) -> list[SliceDescriptor]:
        axis = self.axis_of(self.axis, x.rank)
        if sum(self.sizes) != x.shape[axis]:
            raise self.error(f"axis {axis} of {x} cannot be split into sizes {list(self.sizes)}")
        bounds = itertools.pairwise(itertools.accumulate(self.sizes, initial=0))
        return [slice_for_index(x.shape, [*[slice(None)] * axis, slice(*pair)]) for pair in bounds]

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [piece.infer(inputs)[0] for piece in self._slices(inputs[0])]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        return [x if piece.size == x.shape else x.apply(piece) for piece in self._slices(x.info)]


@attrs.frozen
class StridedSliceDescriptor(Descriptor):
    """Indexes as NumPy does, with `begin[i]:end[i]:stride[i]` as item `i`.

    Bit `i` of a mask changes that item. In order of precedence, it becomes an ellipsis, a new
    axis, or the integer `begin[i]`; `begin_mask` and `end_mask` leave that bound out.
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
            return start or 0
        stop = None if self.end_mask & bit else self.end[position]
        return slice(start, stop, self.stride[position] if self.stride else 1)

    @property
    def key(self) -> tuple[Any, ...]:
        """The NumPy index that this layer stands for."""
        return tuple(map(self._item, range(len(self.begin))))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        try:
            shape = np.broadcast_to(False, x.shape)[self.key].shape
        except (IndexError, ValueError) as error:
            raise self.error(f"{x} cannot be indexed so: {error}") from None
        return ReshapeDescriptor(shape).infer(slice_for_index(x.shape, self.key).infer(inputs))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        return [inputs[0][self.key]]
