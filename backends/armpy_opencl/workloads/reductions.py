"""Layers that combine many elements into one."""

from __future__ import annotations

import math
from typing import Any

from armpy import DataType, TensorInfo
from armpy_opencl.codegen.aligned import aligned_width
from armpy_opencl.codegen.reductions import wrapping_type
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.schedule.tiles import ceil_div
from armpy_opencl.trust.families import TEAM_REDUCTION
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext
from armpy_opencl.workloads.tasks import Tiles, vector_width
from armpy_opencl.workloads.teams import group_size, team_size

#: How many vectors of channels a CPU pools at once, to share the cost of walking the window.
_POOLED_VECTORS = 4
#: How many teams read side by side in a row, so that together they fill a GPU's memory access.
_NEIGHBOURING_TEAMS = 16


def reduces_in_teams(layer: Any, dtype: DataType, backend: WorkloadContext) -> bool:
    # Teams fold scalars, and C would multiply those of 16 bits as signed ints, which overflow.
    overflows = layer.operation == "prod" and dtype.is_integer and dtype.itemsize == 2
    on_gpu = backend.device.schedule == "gpu"
    return on_gpu and not overflows and not backend.ledger.problem(TEAM_REDUCTION)


class ReduceWorkload(KernelWorkload):
    """Reduces a long axis with few results in parts, and then reduces the parts' results."""

    def launches(self) -> Launches:
        [x], [y] = self.inputs, self.outputs
        outer, length, inner = self.descriptor.extents(x.info.shape)
        dtype = DataType.FLOAT32 if x.info.dtype.is_half else x.info.dtype
        launches = []
        while (part := self._part_length(outer, length, inner)) < length:
            parts = ceil_div(length, part)
            partial = OpenClTensorHandle(TensorInfo((outer, parts, inner), dtype), self.device)
            partial.allocate()
            launches.append(self._launch(x, partial, outer, length, inner, part))
            x, length = partial, parts
        return [*launches, self._launch(x, y, outer, length, inner, length)]

    @property
    def _in_teams(self) -> bool:
        return reduces_in_teams(self.descriptor, self.inputs[0].info.dtype, self.backend)

    def _team(self, length: int, inner: int) -> int:
        if inner == 1:
            return team_size(length // aligned_width(length), group_size(self))
        neighbours = min(inner // aligned_width(inner), _NEIGHBOURING_TEAMS)
        return team_size(length, group_size(self) // neighbours)

    def _part_length(self, outer: int, length: int, inner: int) -> int:
        device = self.device
        tasks_per_unit, fewest_vectors = (16, 2048) if device.schedule == "cpu" else (1024, 16)
        width = vector_width(device, self.inputs[0].info.dtype)
        team = self._team(length, inner) if self._in_teams else 1
        unsplit_tasks = outer * ceil_div(inner, width) * team
        parts = max(tasks_per_unit * device.compute_units // unsplit_tasks, 1)
        part = max(ceil_div(length, parts), fewest_vectors * team * (width if inner == 1 else 1))
        return part + -part % aligned_width(length) if self._in_teams else part

    def _launch(
        self,
        x: OpenClTensorHandle,
        y: OpenClTensorHandle,
        outer: int,
        length: int,
        inner: int,
        part: int,
    ) -> Launch:
        operation = str(self.descriptor.operation)
        dtype, result_dtype = (wrapping_type(operation, each.info.dtype) for each in (x, y))
        parts = ceil_div(length, part)
        parameters = {
            "operation": operation,
            "dtype": dtype,
            "result_dtype": result_dtype,
            "dense": inner == 1,
        }
        buffers = {"source": Buffer(x, dtype=dtype), "result": Buffer(y, True, result_dtype)}
        scalars = {"axis_length": length, "part_length": part, "parts": parts}
        if self._in_teams:
            parameters["width"] = aligned_width(length if inner == 1 else inner)
            group, team = group_size(self), self._team(part, inner)
            items = outer * parts * inner // aligned_width(inner)
            scalars |= {"columns": inner, "items": items, "team": team}
            tasks = ceil_div(items, group // team)
            return Launch("team_reduce", parameters, buffers, scalars, tasks, group=group)
        parameters["width"] = width = vector_width(self.device, dtype)
        block = (1, width if inner > 1 else 1)
        tiles = Tiles.of(self.device, (outer * parts, inner), block, reads=part)
        return Launch("reduce", parameters, buffers, tiles.scalars | scalars, tiles.count, True)


class PoolingWorkload(KernelWorkload):
    def launches(self) -> Launches:
        [x], [y], layer = self.inputs, self.outputs, self.descriptor
        operation = str(layer.algorithm)
        batch, result_height, result_width, channels = y.info.shape
        result_dtype = wrapping_type(operation, y.info.dtype)
        width = vector_width(self.device, result_dtype)
        grouped = self.device.schedule == "cpu" and channels % (_POOLED_VECTORS * width) == 0
        vectors = _POOLED_VECTORS if grouped else 1
        tiles = Tiles.of(
            self.device, (result_width, channels), (1, vectors * width), math.prod(layer.window)
        )
        scalars = {**tiles.scalars, "result_height": result_height}
        for at, axis in enumerate("yx"):
            scalars |= {
                f"image_{axis}": x.info.shape[1 + at],
                f"window_{axis}": layer.window[at],
                f"stride_{axis}": layer.stride[at],
                f"dilation_{axis}": layer.dilation[at],
                f"padding_{axis}": layer.padding[at][0],
            }
        launch = Launch(
            "pooling",
            {
                "operation": operation,
                "dtype": x.info.dtype,
                "result_dtype": result_dtype,
                "width": width,
                "vectors": vectors,
            },
            {"source": Buffer(x), "result": Buffer(y, True, result_dtype)},
            scalars,
            tiles.count * batch * result_height,
            coarse=True,
        )
        return [launch]
