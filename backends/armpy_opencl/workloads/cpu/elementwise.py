"""Elementwise layers, in long runs of whole vectors."""

from __future__ import annotations

from armpy_opencl.workloads.common.elementwise import ElementwiseWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

_ELEMENTS_PER_TASK = 4096


class CpuElementwiseWorkload(CpuTasks, ElementwiseWorkload):
    def width_for(self, run: int) -> int:
        return self.target.lanes

    def task_elements(self, width: int) -> int:
        return _ELEMENTS_PER_TASK
