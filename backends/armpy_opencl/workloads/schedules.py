"""The two schedules, and the table through which the backend reaches their workloads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs

from armpy import (
    Descriptor,
    IWorkload,
    QueueDescriptor,
    WorkloadInfo,
    layers,
)
from armpy.backend import IBackend
from armpy_opencl.device.device import Device
from armpy_opencl.execute.launch import Launches
from armpy_opencl.schedule.cpu.scheduler import CpuScheduler
from armpy_opencl.schedule.gpu.scheduler import GpuScheduler
from armpy_opencl.schedule.scheduler import Scheduler
from armpy_opencl.workloads.base import KernelWorkload
from armpy_opencl.workloads.common.recurrence import UnpackedRecurrenceWorkload
from armpy_opencl.workloads.common.unscheduled_product import UnscheduledProductWorkload
from armpy_opencl.workloads.context import WorkloadContext
from armpy_opencl.workloads.cpu.table import CPU_WORKLOADS
from armpy_opencl.workloads.gpu.table import GPU_WORKLOADS


@attrs.frozen
class Schedule:
    """How products are chosen and packed, and which workload runs each layer."""

    scheduler: type[Scheduler]
    workloads: Mapping[type[Descriptor], type[KernelWorkload]]

    def workload_for(self, descriptor: Descriptor) -> type[KernelWorkload] | None:
        return next(filter(None, map(self.workloads.get, type(descriptor).__mro__)), None)


_SCHEDULES = {
    "cpu": Schedule(CpuScheduler, CPU_WORKLOADS),
    "gpu": Schedule(GpuScheduler, GPU_WORKLOADS),
}


def schedule_of(device: Device) -> Schedule:
    return _SCHEDULES[device.schedule]


class WorkloadBySchedule(KernelWorkload):
    """Runs a layer with the workload that the backend's schedule has for it.

    `OpenClBackend.workloads` belongs to the class, which serves both schedules. Listing this there
    lets a program subclass or replace an entry without knowing which schedule will run.
    """

    def __init__(self, queue: QueueDescriptor, backend: IBackend) -> None:
        super().__init__(queue, backend)
        workload = schedule_of(self.device).workload_for(self.descriptor)
        assert workload is not None
        self._scheduled = workload(queue, backend)

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        workload = schedule_of(backend.device).workload_for(descriptor)
        if workload is None:
            return f"its schedule has no workload for {descriptor.kind}"
        return workload.why_unsupported(descriptor, info, backend)

    def launches(self) -> Launches:
        self._scheduled.work_group_limit = self.work_group_limit  # binding may have lowered it
        self._scheduled.scratch = self.scratch
        return self._scheduled.launches()


#: What `OpenClBackend.workloads` holds until a program registers its own.
WORKLOADS: dict[type[Descriptor], type[IWorkload]] = {
    **{kind: WorkloadBySchedule for each in _SCHEDULES.values() for kind in each.workloads},
    layers.BatchMatMulDescriptor: UnscheduledProductWorkload,
    layers.BlockQuantizedGatherDescriptor: UnscheduledProductWorkload,
    layers.BlockQuantizedMatMulDescriptor: UnscheduledProductWorkload,
    layers.Convolution2dDescriptor: UnscheduledProductWorkload,
    layers.FusedDescriptor: UnscheduledProductWorkload,
    layers.RecurrenceDescriptor: UnpackedRecurrenceWorkload,
}
