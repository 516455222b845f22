"""The Slice layer, and the slice that a NumPy index stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.expressions import Symbol, as_symbol
from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import (
    StridedCopyDescriptor,
    StridedView,
    contiguous_strides,
)
from armpy.sizes import Size, at_least, choose, largest, pinned, same, smallest, surely_at_least
from armpy.sizes import index as to_index
from armpy.tensor import MAX_ELEMENTS, Quantization, Shape, TensorInfo

#: A step up to this long stays a plain number in a view, whatever the sizes.
_SHORT_STEP = 64


@attrs.frozen
class SliceDescriptor(StridedCopyDescriptor):
    """Takes evenly spaced elements along each axis of one input, and keeps its rank.

    Attributes:
        begin: The first position on each axis. It cannot count from the end.
        size: How many elements to take on each axis.
        step: The distance between them on each axis, which may be negative. None means 1.

    Raises:
        InvalidLayerError: If a field's length is not the input's rank, a step is 0, a size is
            negative, or an element would lie outside the input.

    Examples:
        >>> layer = armpy.layers.SliceDescriptor(begin=(4,), size=(3,), step=(-2,))
        >>> armpy.run_layer(layer, np.arange(6), backend="CpuRef").tolist()
        [4, 2, 0]
    """

    begin: tuple[int, ...]
    size: tuple[int, ...]
    step: tuple[int, ...] | None = None

    def validate(self) -> None:
        if not len(self.begin) == len(self.size) == len(self.steps):
            raise self.error("begin, size and step differ in length")
        if 0 in self.steps or any(size < 0 for size in self.size):
            raise self.error("a step is zero or a size is negative")

    @property
    def steps(self) -> tuple[int, ...]:
        return (1,) * len(self.size) if self.step is None else self.step

    def keeps_all(self, shape: Shape) -> bool:
        """Whether the output is a plain copy of an input of this shape."""
        return same(self.size, shape) and all(same(step, 1) for step in self.steps)

    def takes(self, position: Symbol, shape: Shape) -> Symbol:
        """Whether the slice holds the element at a flat position of an input of this shape."""
        inside = as_symbol(True)
        axes = zip(self.begin, self.size, self.steps, shape, contiguous_strides(shape), strict=True)
        for begin, size, step, limit, stride in axes:
            if not same(size, limit):
                distance = position // stride % limit - begin
                steps = distance // step
                inside &= (distance % step == 0) & (steps >= 0) & (steps < size)
        return inside

    def view(self, shape: Shape) -> StridedView:
        if len(shape) != len(self.size) or not all(
            map(_fits, self.begin, self.size, self.steps, shape)
        ):
            raise self.error(f"size {self.size} from {self.begin} does not fit shape {shape}")
        strides, steps = contiguous_strides(shape), map(_taken_step, self.steps, self.size)
        return StridedView(
            self.size,
            tuple(stride * step for stride, step in zip(strides, steps, strict=True)),
            sum(stride * begin for stride, begin in zip(strides, self.begin, strict=True)),
        )

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        shape, quantization = self.view(x.shape).sizes, x.quantization
        if quantization and (axis := quantization.axis) is not None:
            begin, size, step = pinned((self.begin[axis], self.size[axis], self.steps[axis]))
            kept = begin + step * np.arange(size)
            zero_points = np.broadcast_to(quantization.zero_point, x.shape[axis])
            quantization = Quantization(np.take(quantization.scale, kept), zero_points[kept], axis)
        return [TensorInfo(shape, x.dtype, quantization)]


def _taken_step(step: int, size: int) -> int:
    """A step that is never taken may be so long that its stride would overflow."""
    is_short = type(step) is not Size and abs(step) <= _SHORT_STEP
    return step if is_short else choose(at_least(size, 2), step, 1)


def _fits(begin: int, size: int, step: int, limit: int) -> bool:
    """Whether the positions lie on their axis. It does not ask whether there are any."""
    lowest, highest = (begin, begin + (size - 1) * step)[:: 1 if step > 0 else -1]
    return at_least(size, 1) * smallest(lowest, limit - 1 - highest) >= 0


def is_basic_index(key: Sequence[Any]) -> bool:
    """Whether a NumPy index holds only integers, slices, None and ellipses."""
    return all(
        item is None
        or item is ...
        or (isinstance(item, int | np.integer | Size | slice) and not isinstance(item, bool))
        for item in key
    )


def slice_for_index(shape: Shape, key: Sequence[Any]) -> SliceDescriptor:
    """The elements that a basic NumPy index picks. It raises what NumPy would for a bad one."""
    items = [item for item in _without_ellipsis(key, len(shape)) if item is not None]
    runs = [_run(item, size) for item, size in zip(items, shape, strict=True)]
    return SliceDescriptor(*(tuple(run[field] for run in runs) for field in range(3)))


def indexed_shape(sliced: Shape, key: Sequence[Any]) -> Shape:
    """The shape that a basic NumPy index gives, from that of its `slice_for_index`."""
    sizes, shape = iter(sliced), []
    for item in _without_ellipsis(key, len(sliced)):
        size = 1 if item is None else next(sizes)
        if item is None or isinstance(item, slice):
            shape.append(size)
    return tuple(shape)


def _without_ellipsis(key: Sequence[Any], rank: int) -> list[Any]:
    """The same index with one item for each axis, besides each None."""
    gaps = [position for position, item in enumerate(key) if item is ...]
    count = sum(item is not None for item in key) - len(gaps)
    if len(gaps) > 1:
        raise IndexError("an index can have only a single ellipsis")
    if count > rank:
        raise IndexError(f"too many indices: {count} for rank {rank}")
    gap = gaps[0] if gaps else len(key)
    return [*key[:gap], *[slice(None)] * (rank - count), *key[gap + 1 :]]


def _run(item: int | slice, size: int) -> tuple[int, int, int]:
    """The first position, the count and the step that one item of an index picks from its axis."""
    if not isinstance(item, slice):
        item = to_index(item)
        if not -size <= item < size:
            raise IndexError(f"index {item} is out of bounds for an axis of size {size}")
        return choose(at_least(item, 0), item, item + size), 1, 1
    step = 1 if item.step is None else to_index(item.step)
    if not step:
        raise ValueError("a slice's step cannot be zero")
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (lowest, highest) if step > 0 else (highest, lowest)
    if item.start is not None:
        start = _clamped(to_index(item.start), size, lowest, highest)
    if item.stop is not None:
        stop = _clamped(to_index(item.stop), size, lowest, highest)
    length = stop - start if step > 0 else start - stop
    if item.start is not None and item.stop is not None:
        length = largest(length, 0)
    if surely_at_least(abs(step), MAX_ELEMENTS):
        return 0 if same(length, 0) else start, smallest(length, 1), 1
    count = (length + abs(step) - 1) // abs(step)
    return 0 if same(count, 0) else start, count, 1 if surely_at_least(1, count) else step


def _clamped(bound: int, size: int, lowest: int, highest: int) -> int:
    """A slice's bound as a position between two limits. A negative one counts from the end."""
    # Model files write "to the end" as the largest integer, which no size can reach.
    if surely_at_least(bound, MAX_ELEMENTS):
        return highest
    if surely_at_least(-MAX_ELEMENTS - 1, bound):
        return lowest
    if surely_at_least(bound, 0):
        return smallest(bound, highest)
    from_end = largest(bound + size, lowest)
    if surely_at_least(-1, bound):
        return from_end
    return choose(at_least(bound, 0), smallest(bound, highest), from_end)
