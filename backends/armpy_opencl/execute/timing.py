"""Times workloads on the device, by the events of their launches."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from armpy.backend import IWorkload, WorkloadTime
from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.device.device import Device
from armpy_opencl.execute.workload import only_enqueues, parts_of


class EventTimer:
    """Runs configured workloads on a queue of its own, since profiling slows a queue down."""

    def __init__(self, device: Device, workloads: Sequence[IWorkload]) -> None:
        self._device = device
        self._parts = [list(parts_of([workload])) for workload in workloads]
        with device_errors("create a profiling queue"):
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self._queue = device.create_queue(profiling)

    def __call__(self) -> list[WorkloadTime]:
        with device_errors("time a kernel"):
            self._device.queue.finish()  # the inputs are written there
            started = [[each for p in parts for each in self._start(p)] for parts in self._parts]
            self._queue.finish()
            return [
                WorkloadTime(
                    sum(_seconds(timing) for _, timing in own),
                    tuple(kernel for kernel, _ in own),
                )
                for own in started
            ]

    def _start(self, part: Any) -> list[tuple[str, cl.Event | float]]:
        """Each kernel with its event, or the seconds of a workload that has its own `run`."""
        if only_enqueues(part):
            enqueue = cl.enqueue_nd_range_kernel
            return [
                (b.owner.template, enqueue(self._queue, b.kernel, b.global_size, b.local_size))
                for b in part.bound
                if b.global_size
            ]
        self._queue.finish()
        started = time.perf_counter()
        part.run()
        self._device.queue.finish()
        return [(type(part).__name__, time.perf_counter() - started)]


def _seconds(timing: cl.Event | float) -> float:
    if isinstance(timing, float):
        return timing
    return (timing.profile.end - timing.profile.start) / 1e9
