"""The sequence of a stage with free sizes: its launches are described and compiled once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager

import attrs

from armpy.backend import (
    CompositeWorkload,
    ITensorHandle,
    IWorkload,
    ResizableSequence,
    WorkloadError,
    WorkloadTime,
)
from armpy.sizes import pinned, same
from armpy.tensor import Array
from armpy_opencl.device.device import Device
from armpy_opencl.execute.dispatch import Dispatcher
from armpy_opencl.execute.launch import Launch, Launches
from armpy_opencl.execute.separate_launches import SeparateLaunches, stand_in
from armpy_opencl.execute.single_launch import SingleLaunch
from armpy_opencl.execute.timing import EventTimer
from armpy_opencl.execute.workload import LaunchingWorkload, bind_workloads, only_enqueues
from armpy_opencl.memory.host_memory import kernels_may_read


class ResizableLaunches(ResizableSequence):
    """Workloads that consist of launches, or have nothing to do.

    Args:
        device: Where they run.
        workloads: The workloads, in order.
        join: Makes one launch of several, or gives None if they are to stay apart.
        noting_failures: Surrounds binding, so that a kernel that fails can give way to another.
        may_call: Whether short runs may be direct calls.
    """

    def __init__(
        self,
        device: Device,
        workloads: Sequence[IWorkload],
        join: Callable[[Launches], SingleLaunch | None],
        noting_failures: Callable[[], AbstractContextManager[None]],
        may_call: bool,
    ) -> None:
        self._device, self._workloads = device, workloads
        self._launches: dict[LaunchingWorkload, Launches] = {}
        for workload in workloads:
            self._add(workload)
        with noting_failures():
            self._kernels = join(self._in_order()) or self._bind_separately()
        for workload in workloads:
            _gather_scratch(workload)
        self._values: Sequence[int] = ()
        #: Whether the table may point to a caller's arrays, as it can after Ctrl-C.
        self._lends = False
        self._dispatcher = Dispatcher(device, self._kernels) if may_call else None
        self._run = (self._dispatcher or self._kernels).run

    def reshape(self, values: Sequence[int], moved: bool) -> None:
        if self._dispatcher:
            self._dispatcher.reshape(values, moved)
        if moved:
            self._kernels.find_buffers()
        self._kernels.reshape(values)
        self._values = values

    def run(self) -> None:
        if self._lends:
            self._take_back()
        self._run()

    def can_borrow(self, array: Array) -> bool:
        return isinstance(self._kernels, SingleLaunch) and kernels_may_read(array)

    def run_borrowing(self, arrays: Mapping[ITensorHandle, Array]) -> None:
        assert isinstance(self._kernels, SingleLaunch)
        self._lends = True
        try:
            self._kernels.table.borrow(arrays)
            self._run()
        finally:
            self._take_back()

    def _take_back(self) -> None:
        assert isinstance(self._kernels, SingleLaunch)
        self._kernels.table.borrow({})
        self._lends = False

    def release(self) -> None:
        if self._dispatcher:
            self._dispatcher.reshape(self._values, moved=True)
        self._kernels.find_buffers()

    def create_timer(self) -> Callable[[], list[WorkloadTime]]:
        if not isinstance(self._kernels, SeparateLaunches):
            kernels = self._bind_separately()
            kernels.find_buffers()
            kernels.reshape(self._values)
        return EventTimer(self._device, self._workloads)

    def _add(self, workload: IWorkload) -> None:
        if isinstance(workload, CompositeWorkload):
            workload.prepare()
            for part in workload.parts:
                self._add(part)
        elif isinstance(workload, LaunchingWorkload) and only_enqueues(workload):
            self._describe(workload)
        elif any(handle.info.size for handle in workload.outputs):
            raise WorkloadError.refusal(workload.backend.id, workload.queue, "it has free sizes")

    def _describe(self, workload: LaunchingWorkload) -> Launches:
        workload.scratch.clear()
        launches = [_settled(each) for each in workload.launches() if not same(each.tasks, 0)]
        self._launches[workload] = launches
        return launches

    def _in_order(self) -> Launches:
        return [launch for own in self._launches.values() for launch in own]

    def _bind_separately(self) -> SeparateLaunches:
        stand_ins = {each: list(map(stand_in, own)) for each, own in self._launches.items()}
        bind_workloads(
            self._device, stand_ins, lambda each: list(map(stand_in, self._describe(each)))
        )
        for workload in self._launches:
            workload.configure()
        bound = [each for workload in self._launches for each in workload.bound]
        return SeparateLaunches(self._device, self._in_order(), bound)


def _gather_scratch(workload: IWorkload) -> None:
    """The stage sees only a composite workload, and must place its parts' scratch too."""
    if isinstance(workload, CompositeWorkload):
        for part in workload.parts:
            _gather_scratch(part)
            workload.scratch += part.scratch


def _settled(launch: Launch) -> Launch:
    """The launch with every size pinned that decides its kernel's source or its work-groups."""
    return attrs.evolve(
        launch,
        parameters={name: pinned(value) for name, value in launch.parameters.items()},
        coarse=bool(launch.coarse),
        group=pinned(launch.group),
        local_size=pinned(launch.local_size),
    )
