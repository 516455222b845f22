"""The Slice layer, and the slice that a NumPy index stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.network.descriptor import Infos
from armpy.network.primitives.strided_copy import (
    StridedCopyDescriptor,
    StridedView,
    contiguous_strides,
)
from armpy.tensor import Quantization, Shape, TensorInfo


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
        if 0 in self.steps or min(self.size, default=0) < 0:
            raise self.error("a step is zero or a size is negative")

    @property
    def steps(self) -> tuple[int, ...]:
        return (1,) * len(self.size) if self.step is None else self.step

    def view(self, shape: Shape) -> StridedView:
        if len(shape) != len(self.size) or not all(
            size == 0 or (0 <= begin < limit and 0 <= begin + (size - 1) * step < limit)
            for begin, size, step, limit in zip(
                self.begin, self.size, self.steps, shape, strict=True
            )
        ):
            raise self.error(f"size {self.size} from {self.begin} does not fit shape {shape}")
        strides = contiguous_strides(shape)
        return StridedView(
            self.size,
            tuple(stride * step for stride, step in zip(strides, self.steps, strict=True)),
            sum(stride * begin for stride, begin in zip(strides, self.begin, strict=True)),
        )

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        shape, quantization = self.view(x.shape).sizes, x.quantization
        if quantization and (axis := quantization.axis) is not None:
            kept = self.begin[axis] + self.steps[axis] * np.arange(self.size[axis])
            zero_points = np.broadcast_to(quantization.zero_point, x.shape[axis])
            quantization = Quantization(np.take(quantization.scale, kept), zero_points[kept], axis)
        return [TensorInfo(shape, x.dtype, quantization)]


def slice_for_index(shape: Shape, key: Sequence[Any]) -> SliceDescriptor:
    """The elements that a valid NumPy index of integers, slices, None and an ellipsis picks."""
    items = [item for item in key if item is not None]
    gap = items.index(...) if ... in items else len(items)
    before, after = items[:gap], items[gap + 1 :]
    items = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    kept = [
        range(size)[item if isinstance(item, slice) else slice(item, item + 1 or None)]
        for item, size in zip(items, shape, strict=True)
    ]
    return SliceDescriptor(
        tuple(each.start if each else 0 for each in kept),
        tuple(len(each) for each in kept),
        tuple(each.step if len(each) > 1 else 1 for each in kept),
    )
