"""Layers that find and order elements by their values."""

from __future__ import annotations

from armpy_opencl.workloads.common.nonzero import NonZeroWorkload
from armpy_opencl.workloads.common.short_rows import ArgMinMaxWorkload
from armpy_opencl.workloads.common.sort_rows import SortRowsWorkload
from armpy_opencl.workloads.cpu.task_sizing import CpuTasks


class CpuArgMinMaxWorkload(CpuTasks, ArgMinMaxWorkload):
    """A task searches many rows."""


class CpuNonZeroWorkload(NonZeroWorkload):
    most_parts = 256
    shortest_part = 16384


class CpuSortRowsWorkload(SortRowsWorkload):
    part_length = 4096
