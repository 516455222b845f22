"""Copies elements from one strided layout to another, for layers that only move them.

A copy is seen as a stack of matrices. Its kernels know an element's size, but not its type.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from armpy import (
    DataType,
    layers,
)
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.common.task_tiles import TaskTiles

#: Copies are padded to this many axes beside rows and columns, so that most share one program.
_SHARED_STACK_AXES = 3
#: How many rows are copied together when they share cache lines.
_INTERLEAVED_ROWS = 64
_NARROWEST_VECTOR = 4


def bits_of(handle: OpenClTensorHandle) -> DataType:
    """The unsigned integer type that is as wide as the handle's elements."""
    return DataType(f"uint{8 * handle.info.dtype.itemsize}")


class _Axis(NamedTuple):
    size: int
    source_stride: int
    result_stride: int


_UNIT_AXIS = _Axis(1, 1, 1)


@attrs.frozen
class MatrixCopy:
    """One copy, arranged for a kernel. `stack` holds the axes outside the rows and columns."""

    source: OpenClTensorHandle
    result: OpenClTensorHandle
    source_offset: int
    result_offset: int
    stack: list[_Axis]
    rows: _Axis
    columns: _Axis
    #: The side of the square blocks in which a transpose can move, or 0.
    block_side: int

    @property
    def matrix(self) -> tuple[int, int]:
        return self.rows.size, self.columns.size

    @property
    def is_interleaved(self) -> bool:
        """Whether a row's elements lie apart, in the source or in the result."""
        return self.columns.source_stride not in (0, 1) or self.columns.result_stride != 1

    def launch(
        self, template: str, tiles: TaskTiles, parameters: Mapping[str, Any], **more_scalars: int
    ) -> Launch:
        dtype = bits_of(self.source)
        scalars = tiles.scalars
        scalars |= {"source_offset": self.source_offset, "result_offset": self.result_offset}
        for name, axis in (("row", self.rows), ("column", self.columns)):
            scalars[f"source_{name}_stride"] = axis.source_stride
            scalars[f"result_{name}_stride"] = axis.result_stride
        for number, axis in enumerate(self.stack):
            scalars |= {f"{field}{number}": value for field, value in axis._asdict().items()}
        return Launch(
            template,
            {"dtype": dtype, "stack_axes": len(self.stack), **parameters},
            {
                "source": Buffer(self.source, dtype=dtype),
                "result": Buffer(self.result, True, dtype),
            },
            scalars | more_scalars,
            tiles.count * math.prod(axis.size for axis in self.stack),
        )


class CopyWorkload(TaskSizing):
    """Reshape, Concat, and the strided copies that slices and transposes are."""

    @abc.abstractmethod
    def launch_for(self, copy: MatrixCopy, width: int) -> Launch:
        """Choose the kernel for one copy. A vector holds `width` of its elements."""

    def launches(self) -> Launches:
        if isinstance(self.descriptor, layers.ConcatDescriptor):
            return self._concatenate()
        [x], [y] = self.inputs, self.outputs
        if isinstance(self.descriptor, layers.ReshapeDescriptor):
            return [] if x is y else [self._copy(x, [_Axis(x.info.size, 1, 1)])]
        view = self.descriptor.view(x.info.shape)
        axes = map(_Axis, view.sizes, view.strides, contiguous_strides(view.sizes))
        return [self._copy(x, axes, source_offset=view.offset)]

    def plain_launch(self, copy: MatrixCopy, width: int, block_side: int, run: int) -> Launch:
        """Moves blocks of `block_side` or, if that is 0, `run` elements of a row at a time."""
        tiles = self.task_tiles(
            copy.matrix,
            (block_side or 1, block_side or run),
            shared_rows=_INTERLEAVED_ROWS if copy.is_interleaved else 1,
        )
        # A transpose's program holds the code for every side of block, and a scalar picks one. So
        # a free size that changes the side causes no compile.
        strides = copy.rows.source_stride, copy.columns.source_stride
        transposes = copy.is_interleaved and 1 in strides
        sides = tuple(sorted({width, _NARROWEST_VECTOR})) if transposes else ()
        launch = copy.launch("copy", tiles, {"width": width, "sides": sides}, side=block_side)
        return attrs.evolve(launch, coarse=True)

    def _concatenate(self) -> Launches:
        [y] = self.outputs
        outer = math.prod(y.info.shape[: self.descriptor.axis])
        launches, offset = [], 0
        for x in self.inputs:
            if run := x.info.size // outer:
                axes = [_Axis(outer, run, y.info.size // outer), _Axis(run, 1, 1)]
                launches.append(self._copy(x, axes, result_offset=offset))
                offset += run
        return launches

    def _copy(
        self,
        source: OpenClTensorHandle,
        axes: Iterable[_Axis],
        source_offset: int = 0,
        result_offset: int = 0,
    ) -> Launch:
        """Copy to the output along `axes`, none of which is empty."""
        width = self.vector_width(bits_of(source))
        stack, rows, columns, side = _as_matrices(_merged(axes), width)
        stack += [_UNIT_AXIS] * (_SHARED_STACK_AXES - len(stack))
        offsets = source_offset, result_offset
        copy = MatrixCopy(source, self.outputs[0], *offsets, stack, rows, columns, side)
        return self.launch_for(copy, width)


def _merged(axes: Iterable[_Axis]) -> list[_Axis]:
    """The same copy with the fewest axes: neighbours that continue each other become one."""
    merged: list[_Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        span = axis.size * axis.source_stride, axis.size * axis.result_stride
        if merged and span == (merged[-1].source_stride, merged[-1].result_stride):
            axis = axis._replace(size=merged.pop().size * axis.size)
        merged.append(axis)
    return merged


def _as_matrices(axes: list[_Axis], width: int) -> tuple[list[_Axis], _Axis, _Axis, int]:
    """Choose the rows and columns. Gives the last four fields of a `MatrixCopy`."""
    *stack, columns = axes or [_UNIT_AXIS]
    in_runs = columns.source_stride in (0, 1) and columns.result_stride == 1
    if not stack:
        return [], _UNIT_AXIS, columns, 0
    dense = [axis for axis in stack if axis.source_stride == 1]
    if dense and not in_runs:
        rows = dense[-1]
    elif stack[-1].size * columns.size < width**2:
        rows = max(stack, key=lambda axis: axis.size)  # or a task would have too little to do
    else:
        rows = stack[-1]
    stack.remove(rows)
    if in_runs:
        return stack, rows, columns, 0
    shorter = min(rows.size, columns.size)
    if rows.source_stride == columns.result_stride == 1 and shorter >= _NARROWEST_VECTOR:
        return stack, rows, columns, width if shorter >= width else _NARROWEST_VECTOR
    if columns.size < min(width, rows.size):
        rows, columns = columns, rows  # elements go one by one, so make the inner loop long
    return stack, rows, columns, 0
