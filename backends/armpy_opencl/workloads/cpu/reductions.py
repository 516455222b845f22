"""Reductions, pooling and running sums."""

from __future__ import annotations

from armpy.sizes import holds_sizes, same
from armpy_opencl.workloads.common.cumsum import CumSumWorkload
from armpy_opencl.workloads.common.pooling import PoolingWorkload
from armpy_opencl.workloads.common.reduce import ReduceWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks

#: How many vectors of channels are pooled at once, to share the cost of going through the window.
_POOLED_VECTORS = 4
#: Walking down the columns of a larger matrix would wait for memory at each row. It is reduced in
#: bands of a few rows, each of which the processor prefetches from left to right.
_CACHED_ELEMENTS, _BAND_ROWS = 1 << 18, 32


class CpuReduceWorkload(CpuTasks, ReduceWorkload):
    tasks_per_unit = 16
    fewest_vectors = 2048

    def part_length(self, outer: int, length: int, inner: int) -> int:
        is_fixed, dtype = not holds_sizes((outer, length, inner)), self.inputs[0].info.dtype
        if is_fixed and inner > self.vector_width(dtype) and length * inner > _CACHED_ELEMENTS:
            return _BAND_ROWS
        return super().part_length(outer, length, inner)


class CpuPoolingWorkload(CpuTasks, PoolingWorkload):
    def vectors_per_window(self, channels: int, width: int) -> int:
        return _POOLED_VECTORS if same(channels % (_POOLED_VECTORS * width), 0) else 1


class CpuCumSumWorkload(CpuTasks, CumSumWorkload):
    """A task takes as many lines as fill a register."""
