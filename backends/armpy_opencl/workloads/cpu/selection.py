"""Layers that find and order elements by their values."""

from __future__ import annotations

from armpy_opencl.workloads.common.nonzero import NonZeroWorkload
from armpy_opencl.workloads.common.sort_rows import SortRowsWorkload


class CpuNonZeroWorkload(NonZeroWorkload):
    most_parts = 256
    shortest_part = 16384


class CpuSortRowsWorkload(SortRowsWorkload):
    part_length = 4096
