"""Layers that read one input in another order or shape, and compute nothing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import Quantization, Shape, TensorInfo


def contiguous_strides(shape: Sequence[int]) -> Shape:
    """Row-major strides, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@attrs.frozen
class ReshapeDescriptor(Descriptor):
    """Gives the same elements another shape, in which one size may be -1. A plan copies nothing."""

    shape: tuple[int, ...]

    def validate(self) -> None:
        if self.shape.count(-1) > 1 or min(self.shape, default=0) < -1:
            raise self.error(f"shape {self.shape} may have one -1, and no other negative size")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        known = math.prod(size for size in self.shape if size != -1)
        shape = tuple(x.size // max(known, 1) if size == -1 else size for size in self.shape)
        if math.prod(shape) != x.size:
            raise self.error(f"{x} cannot be reshaped to {self.shape}")
        if not x.quantization or x.quantization.axis is None:
            return [x.with_shape(shape)]
        old = x.quantization.axis % x.rank
        for axis, size in enumerate(shape):
            if size == x.shape[old] and math.prod(shape[:axis]) == math.prod(x.shape[:old]):
                return [TensorInfo(shape, x.dtype, attrs.evolve(x.quantization, axis=axis))]
        raise self.error(f"shape {shape} breaks up the axis that {x} is quantised along")


@attrs.frozen
class StridedView:
    """A walk over a flat tensor: from `offset`, by `strides`, `sizes` steps on each axis."""

    sizes: Shape
    strides: Shape
    offset: int = 0


@attrs.frozen
class StridedCopyDescriptor(Descriptor):
    """Base of the layers whose output is a strided walk over the input. One workload serves all."""

    def view(self, shape: Shape) -> StridedView:
        """The walk that yields the output in row-major order, for an input of this shape."""
        raise NotImplementedError

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return [inputs[0].with_shape(self.view(inputs[0].shape).sizes)]


@attrs.frozen
class TransposeDescriptor(StridedCopyDescriptor):
    """Output axis `i` is input axis `permutation[i]`."""

    permutation: tuple[int, ...]

    def validate(self) -> None:
        if sorted(self.permutation) != list(range(len(self.permutation))):
            raise self.error(f"{self.permutation} is not a permutation")

    def view(self, shape: Shape) -> StridedView:
        if len(shape) != len(self.permutation):
            raise self.error(f"permutation {self.permutation} does not fit shape {shape}")
        strides = contiguous_strides(shape)
        return StridedView(
            tuple(shape[axis] for axis in self.permutation),
            tuple(strides[axis] for axis in self.permutation),
        )

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        shape, quantization = self.view(x.shape).sizes, x.quantization
        if quantization and quantization.axis is not None:
            axis = self.permutation.index(quantization.axis % x.rank)
            quantization = attrs.evolve(quantization, axis=axis)
        return [TensorInfo(shape, x.dtype, quantization)]


@attrs.frozen
class SliceDescriptor(StridedCopyDescriptor):
    """Takes `size` elements on each axis, from `begin`, `step` apart. A step may be negative."""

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
