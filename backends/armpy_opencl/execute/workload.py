"""A workload that consists of launches, and the binding of many such workloads at once."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from armpy import TensorInfo
from armpy.backend import CompositeWorkload, IWorkload
from armpy.errors import DeviceError
from armpy.sizes import holds_sizes
from armpy_opencl.device.device import Device
from armpy_opencl.execute.binding import BoundLaunch, LaunchError, enqueuer, try_binding
from armpy_opencl.execute.launch import Launches
from armpy_opencl.memory.handles import OpenClTensorHandle


class LaunchingWorkload(IWorkload):
    """A subclass describes its `launches`; compiling, binding and enqueueing are done here."""

    #: Launches that a sequence has bound together with others, for the next `configure`.
    prebound: list[BoundLaunch] | None = None
    bound: list[BoundLaunch]

    @property
    def device(self) -> Device:
        return self.backend.device

    @functools.cached_property
    def work_group_limit(self) -> int:
        """The largest cooperative group. Binding lowers it if a built kernel takes fewer."""
        return self.device.limits.work_group

    @abc.abstractmethod
    def launches(self) -> Launches:
        """The kernel runs that compute the outputs, in order. They serve every request."""

    def create_scratch(self, info: TensorInfo) -> OpenClTensorHandle:
        """A tensor that passes between this workload's launches. A run finds garbage in it."""
        handle = OpenClTensorHandle(info, self.device)
        if holds_sizes(info):
            self.scratch.append(handle)
        else:
            handle.allocate()
        return handle

    def configure(self) -> None:
        if self.prebound is None:
            bind_workloads(self.device, {self: self.launches()})
        self.bound, self.prebound = self.prebound or [], None
        self._enqueue = enqueuer(self.device, self.bound)

    def run(self) -> None:
        self._enqueue()


class BindingError(DeviceError):
    """All the workloads that could not be bound, so that one new plan can avoid them all."""

    def __init__(self, failures: Mapping[LaunchingWorkload, LaunchError]) -> None:
        super().__init__(str(next(iter(failures.values()))))
        self.failures = failures

    def __reduce__(self) -> tuple[type[DeviceError], tuple[Any, ...]]:
        return DeviceError, self.args  # a workload holds buffers, which cannot be pickled


def bind_workloads(
    device: Device,
    launches: Mapping[LaunchingWorkload, Launches],
    describe: Callable[[LaunchingWorkload], Launches] = lambda workload: workload.launches(),
) -> None:
    """Set each workload's `prebound`. Where its work-groups do not fit, `describe` smaller ones."""
    pending, bound, failures = dict(launches), {}, {}
    while pending:
        results, pending = zip(pending, try_binding(device, pending.values()), strict=True), {}
        for workload, result in results:
            if not isinstance(result, LaunchError):
                bound[workload] = result
            elif 0 < result.group_limit < workload.work_group_limit:
                workload.work_group_limit = result.group_limit
                pending[workload] = describe(workload)
            else:
                failures[workload] = result
    if failures:
        raise BindingError(failures)
    for workload, result in bound.items():
        workload.prebound = result


def parts_of(workloads: Sequence[IWorkload]) -> Iterator[Any]:
    """The workloads, with each composite one replaced by its parts."""
    for each in workloads:
        yield from parts_of(each.parts) if isinstance(each, CompositeWorkload) else [each]


def only_enqueues(workload: IWorkload) -> bool:
    """Whether running the workload does nothing but enqueue its bound launches."""
    return type(workload).run is LaunchingWorkload.run
