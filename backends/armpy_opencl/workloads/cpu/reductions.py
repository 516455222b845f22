"""Reductions, pooling and running sums."""

from __future__ import annotations

from armpy.sizes import same
from armpy_opencl.workloads.common.cumsum import CumSumWorkload
from armpy_opencl.workloads.common.pooling import PoolingWorkload
from armpy_opencl.workloads.common.reduce import ReduceWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

#: How many vectors of channels are pooled at once, to share the cost of going through the window.
_POOLED_VECTORS = 4


class CpuReduceWorkload(CpuTasks, ReduceWorkload):
    tasks_per_unit = 16
    fewest_vectors = 2048


class CpuPoolingWorkload(CpuTasks, PoolingWorkload):
    def vectors_per_window(self, channels: int, width: int) -> int:
        return _POOLED_VECTORS if same(channels % (_POOLED_VECTORS * width), 0) else 1


class CpuCumSumWorkload(CpuTasks, CumSumWorkload):
    """A task takes as many lines as fill a register."""
