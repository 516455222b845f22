"""Elementwise layers, with one aligned vector for each work-item."""

from __future__ import annotations

from armpy_opencl.codegen.aligned_access import aligned_width
from armpy_opencl.workloads.common.elementwise import ElementwiseWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks


class GpuElementwiseWorkload(GpuTasks, ElementwiseWorkload):
    def width_for(self, run: int) -> int:
        return aligned_width(run)

    def task_elements(self, width: int) -> int:
        return width
