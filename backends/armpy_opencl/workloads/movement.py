"""Layers that move elements. Their kernels see only the size of an element, not its type."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from armpy import DataType
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.trust.families import STAGED_TRANSPOSE
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.tasks import Tiles, vector_width
from armpy_opencl.workloads.teams import group_size, power_of_two_within

#: Copies are padded to this many axes beside rows and columns, so that most share one program.
_SHARED_STACK_AXES = 3
#: How many rows a CPU copies together when they share cache lines.
_INTERLEAVED_ROWS = 64
_NARROWEST_VECTOR = 4
#: A narrower matrix would leave most of a tile in local memory empty.
_LEAST_STAGED_SIDE = 12
#: The most elements of such a tile that one work-item moves.
_STAGED_PER_LANE = 8


class _Axis(NamedTuple):
    size: int
    source_stride: int
    result_stride: int


_UNIT_AXIS = _Axis(1, 1, 1)


def _bits_of(handle: OpenClTensorHandle) -> DataType:
    return DataType(f"uint{8 * handle.info.dtype.itemsize}")


def _collapsed(axes: Iterable[_Axis]) -> list[_Axis]:
    """The same walk over the fewest axes."""
    merged: list[_Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        span = axis.size * axis.source_stride, axis.size * axis.result_stride
        if merged and span == (merged[-1].source_stride, merged[-1].result_stride):
            axis = axis._replace(size=merged.pop().size * axis.size)
        merged.append(axis)
    return merged


def _arranged(axes: list[_Axis], width: int) -> tuple[list[_Axis], _Axis, _Axis, int]:
    """The stack's axes, the rows, the columns, and the side of the blocks to transpose, or 0."""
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


def _copy(
    workload: KernelWorkload,
    source: OpenClTensorHandle,
    result: OpenClTensorHandle,
    axes: Iterable[_Axis],
    source_offset: int = 0,
    result_offset: int = 0,
) -> Launch:
    """Copies between two strided walks, neither of them empty."""
    device, dtype = workload.device, _bits_of(source)
    width = vector_width(device, dtype)
    stack, rows, columns, side = _arranged(_collapsed(axes), width)
    stack += [_UNIT_AXIS] * (_SHARED_STACK_AXES - len(stack))
    interleaved = columns.source_stride not in (0, 1) or columns.result_stride != 1
    scalars = {"source_offset": source_offset, "result_offset": result_offset}
    for name, axis in (("row", rows), ("column", columns)):
        scalars[f"source_{name}_stride"] = axis.source_stride
        scalars[f"result_{name}_stride"] = axis.result_stride
    for number, axis in enumerate(stack):
        scalars |= {f"{field}{number}": value for field, value in axis._asdict().items()}
    parameters: dict[str, Any] = {"dtype": dtype, "stack_axes": len(stack)}
    buffers = {"source": Buffer(source, dtype=dtype), "result": Buffer(result, True, dtype)}
    matrix, matrices = (rows.size, columns.size), math.prod(axis.size for axis in stack)

    on_gpu = device.schedule == "gpu"
    stages = side and device.limits.has_local_memory and min(matrix) >= _LEAST_STAGED_SIDE
    if on_gpu and stages and workload.backend.ledger.passes(STAGED_TRANSPOSE):
        group = group_size(workload)
        parameters["edge"] = edge = power_of_two_within(math.isqrt(_STAGED_PER_LANE * group))
        tiles = Tiles(*matrix, edge, edge)
        tasks = tiles.count * matrices
        return Launch("transpose", parameters, buffers, tiles.scalars | scalars, tasks, group=group)
    if on_gpu and side and (rows.size % side or columns.size % side):
        side = 0  # blocks would overlap
    # Neighbouring work-items of a GPU should move neighbouring elements.
    run = 1 if on_gpu and interleaved else width
    tiles = Tiles.of(
        device, matrix, (side or 1, side or run), cpu_rows=_INTERLEAVED_ROWS if interleaved else 1
    )
    # Whether a transpose is large enough for blocks is left to the run: a free size may decide it.
    transposes = interleaved and 1 in (rows.source_stride, columns.source_stride)
    sides = tuple(sorted({width, _NARROWEST_VECTOR})) if transposes else ()
    parameters |= {"width": width, "sides": sides}
    scalars = {**tiles.scalars, **scalars, "side": side}
    return Launch("copy", parameters, buffers, scalars, tiles.count * matrices, coarse=True)


class ReshapeWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [y] = self.inputs, self.outputs
        return [] if x is y else [_copy(self, x, y, [_Axis(x.info.size, 1, 1)])]


class StridedCopyWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [y] = self.inputs, self.outputs
        view = self.descriptor.view(x.info.shape)
        axes = map(_Axis, view.sizes, view.strides, contiguous_strides(view.sizes))
        return [_copy(self, x, y, axes, source_offset=view.offset)]


class ConcatWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [y] = self.outputs
        outer = math.prod(y.info.shape[: self.descriptor.axis])
        launches, offset = [], 0
        for x in self.inputs:
            if run := x.info.size // outer:
                axes = [_Axis(outer, run, y.info.size // outer), _Axis(run, 1, 1)]
                launches.append(_copy(self, x, y, axes, result_offset=offset))
                offset += run
        return launches


class GatherWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [data, indices], [y], layer = self.inputs, self.outputs, self.descriptor
        shape, dtype = data.info.shape, _bits_of(data)
        axis = layer.axis % len(shape)
        inner = math.prod(shape[axis + 1 :])
        width = vector_width(self.device, dtype) if inner > 1 else 1
        tiles = Tiles.of(self.device, (y.info.size // inner, inner), (1, width))
        sign = "u" if indices.info.dtype.is_unsigned else ""
        wide = "long" if self.device.has_int64 else "int"
        launch = Launch(
            "gather",
            {"dtype": dtype, "width": width, "given_type": sign + wide},
            {
                "source": Buffer(data, dtype=dtype),
                "indices": Buffer(indices),
                "result": Buffer(y, True, dtype),
            },
            {
                **tiles.scalars,
                "size": shape[axis],
                "tables_per_batch": math.prod(shape[layer.batch_dims : axis]),
                "picks": math.prod(indices.info.shape[layer.batch_dims :]),
            },
            tiles.count,
            coarse=True,
            fault=f"{layer.kind}: an index is out of range for an axis of size {shape[axis]}",
        )
        return [launch]
