"""Softmax and layer normalisation. A team of work-items shares each row."""

from __future__ import annotations

from typing import Any

from armpy_opencl.codegen.aligned_access import aligned_width
from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.workloads.common.normalization import NormalizationWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks
from armpy_opencl.workloads.gpu.work_groups import group_size, groups_for, team_size


class GpuNormalizationWorkload(GpuTasks, NormalizationWorkload):
    def width_for(self, length: int) -> int:
        return aligned_width(length)

    def launch_for(
        self, parameters: dict[str, Any], buffers: dict[str, Buffer], scalars: dict[str, Any]
    ) -> Launch:
        group = group_size(self)
        team = team_size(scalars["row_length"] // parameters["width"], group)
        tasks = groups_for(scalars["rows"], group, team)
        scalars = scalars | {"team": team}
        return Launch("team_normalize_rows", parameters, buffers, scalars, tasks, group=group)
