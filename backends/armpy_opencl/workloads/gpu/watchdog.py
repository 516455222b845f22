"""Keeps a kernel from running for so long that the GPU is reset."""

from __future__ import annotations

import abc
from typing import Any

from armpy import (
    WorkloadInfo,
)
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.context import WorkloadContext

#: About a second on a GPU, whose cache serves most steps. Windows resets a GPU after two seconds.
_MOST_STEPS = 1 << 23
#: A number of launches is a power of this, so that few plans cover every size.
_LAUNCH_FACTOR = 8


def launch_count(pieces: int, cost: int, most: int) -> int:
    """Among how many launches to share pieces of work of one cost, so that none exceeds `most`."""
    count = 1
    while pieces * cost > count * most and pieces > count:
        count *= _LAUNCH_FACTOR
    return count


class WatchdogLimit(KernelWorkload):
    """Mixed into a workload in which one work-item goes through a whole axis in order."""

    @classmethod
    @abc.abstractmethod
    def steps(cls, layer: Any, info: WorkloadInfo) -> int:
        """About how many times one task waits for memory."""

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if reason := super().why_unsupported(descriptor, info, backend):
            return reason
        if (steps := cls.steps(descriptor, info)) > _MOST_STEPS:
            return f"one work-item would take {steps:,} steps, and a GPU's watchdog may end it"
        return None
