"""Reduces an axis. The input is seen as `outer` by `length` by `inner`, and `length` is reduced."""

from __future__ import annotations

from typing import Any, ClassVar

import attrs

from armpy import (
    DataType,
    TensorInfo,
)
from armpy_opencl.codegen.reductions import wrapping_type
from armpy_opencl.execute.launch import Buffer, Launch, Launches
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.schedule.common.rounding import ceil_div
from armpy_opencl.workloads.common.task_sizing import TaskSizing
from armpy_opencl.workloads.context import TEAM_REDUCTION, WorkloadContext


def reduces_in_teams(layer: Any, dtype: DataType, backend: WorkloadContext) -> bool:
    """Whether work-items share each result: the schedule has teams, and the driver runs them."""
    in_teams = backend.scheduler.can_reduce_in_teams(layer, dtype)
    return in_teams and not backend.ledger.problem(TEAM_REDUCTION)


@attrs.frozen
class ReducePass:
    """Reduces each `part` elements along the axis to one."""

    source: OpenClTensorHandle
    result: OpenClTensorHandle
    operation: str
    outer: int
    length: int
    inner: int
    part: int

    @property
    def parts(self) -> int:
        return ceil_div(self.length, self.part)

    @property
    def dtype(self) -> DataType:
        """The type as which the kernel reads the source."""
        return wrapping_type(self.operation, self.source.info.dtype)

    def parameters(self, width: int) -> dict[str, Any]:
        return {
            "operation": self.operation,
            "dtype": self.dtype,
            "result_dtype": wrapping_type(self.operation, self.result.info.dtype),
            "dense": self.inner == 1,
            "width": width,
        }

    @property
    def buffers(self) -> dict[str, Buffer]:
        result = Buffer(self.result, True, wrapping_type(self.operation, self.result.info.dtype))
        return {"source": Buffer(self.source, dtype=self.dtype), "result": result}

    @property
    def scalars(self) -> dict[str, int]:
        return {"axis_length": self.length, "part_length": self.part, "parts": self.parts}


class ReduceWorkload(TaskSizing):
    """Reduces a long axis with few results in parts, and then reduces the parts' results."""

    #: An axis is split until each compute unit has about this many tasks.
    tasks_per_unit: ClassVar[int]
    #: A task reads at least this many vectors, unless the whole axis is shorter.
    fewest_vectors: ClassVar[int]

    def launches(self) -> Launches:
        [x], [y], operation = self.inputs, self.outputs, str(self.descriptor.operation)
        outer, length, inner = self.descriptor.extents(x.info.shape)
        dtype = DataType.FLOAT32 if x.info.dtype.is_half else x.info.dtype
        passes = []
        while (part := self.part_length(outer, length, inner)) < length:
            parts = ceil_div(length, part)
            partial = OpenClTensorHandle(TensorInfo((outer, parts, inner), dtype), self.device)
            partial.allocate()
            passes.append(ReducePass(x, partial, operation, outer, length, inner, part))
            x, length = partial, parts
        passes.append(ReducePass(x, y, operation, outer, length, inner, length))
        return [self.launch_for(each) for each in passes]

    def part_length(self, outer: int, length: int, inner: int) -> int:
        """How much of the axis is reduced to one value in the next pass."""
        return self.part_length_for_team(outer, length, inner, team=1)

    def part_length_for_team(self, outer: int, length: int, inner: int, team: int) -> int:
        """The same, where `team` work-items share each part."""
        width = self.vector_width(self.inputs[0].info.dtype)
        unsplit_tasks = outer * ceil_div(inner, width) * team
        parts = max(self.tasks_per_unit * self.device.compute_units // unsplit_tasks, 1)
        shortest = self.fewest_vectors * team * (width if inner == 1 else 1)
        return max(ceil_div(length, parts), shortest)

    def launch_for(self, step: ReducePass) -> Launch:
        width = self.vector_width(step.dtype)
        block = (1, width if step.inner > 1 else 1)
        tiles = self.task_tiles((step.outer * step.parts, step.inner), block, reads=step.part)
        scalars = tiles.scalars | step.scalars
        return Launch("reduce", step.parameters(width), step.buffers, scalars, tiles.count, True)
