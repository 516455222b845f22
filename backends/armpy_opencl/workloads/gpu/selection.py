"""Layers that find and order elements by their values."""

from __future__ import annotations

from typing import Any

from armpy import WorkloadInfo
from armpy.sizes import smallest
from armpy_opencl.workloads.common.nonzero import NonZeroWorkload
from armpy_opencl.workloads.common.short_rows import ArgMinMaxWorkload
from armpy_opencl.workloads.common.sort_rows import SortRowsWorkload
from armpy_opencl.workloads.gpu.task_sizing import GpuTasks
from armpy_opencl.workloads.gpu.watchdog import WatchdogLimit


class GpuArgMinMaxWorkload(GpuTasks, ArgMinMaxWorkload):
    """A work-item searches one row."""


class GpuNonZeroWorkload(NonZeroWorkload):
    """The largest tensor gives parts of half a million elements, which no watchdog minds."""

    most_parts = 2048
    shortest_part = 64


class GpuSortRowsWorkload(WatchdogLimit, SortRowsWorkload):
    part_length = 8

    @classmethod
    def steps(cls, layer: Any, info: WorkloadInfo) -> int:
        """A task compares rows to find its start, at most 30 times, and then for each index."""
        rows, columns = info.inputs[0].shape
        return smallest(rows, 30 + cls.part_length) * columns
