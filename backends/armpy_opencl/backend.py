"""The backend GpuAcc."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import cachetools

from armpy.backend import (
    IWorkload,
    QueueDescriptor,
    TableBackend,
    WorkloadError,
    WorkloadInfo,
    WorkloadTime,
)
from armpy.errors import DeviceError
from armpy.layers import Descriptor, ReshapeDescriptor
from armpy.network import Network
from armpy.tensor import DataType, Shape, TensorInfo
from armpy_opencl.compile import disk_cache
from armpy_opencl.device.device import describe_devices, get_device
from armpy_opencl.execute import single_launch
from armpy_opencl.execute.binding import bind_workloads, enqueuer
from armpy_opencl.execute.launch import Launches
from armpy_opencl.execute.timing import EventTimer
from armpy_opencl.memory.handles import OpenClMemory
from armpy_opencl.memory.host_memory import SharedMemory, finds_addresses
from armpy_opencl.options import Settings
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.schedule.half_precision import HalfStorageDescriptor, store_as_half
from armpy_opencl.trust import families
from armpy_opencl.trust.ledger import Ledger
from armpy_opencl.trust.screening import Screening, why_too_large
from armpy_opencl.workloads.base import KernelWorkload, only_enqueues, parts_of
from armpy_opencl.workloads.schedules import WORKLOADS, schedule_of


class OpenClBackend(TableBackend):
    """Runs layers on an OpenCL device: a GPU if there is one, or else the processor."""

    id = "GpuAcc"
    priority = 100
    option_names = tuple(attrs.fields_dict(Settings))
    workloads = WORKLOADS
    #: A shorter plan gains little from running as one launch, and its layers' own programs are
    #: more often compiled already.
    _fewest_joined_launches = 12

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        #: The options, checked and typed, with the environment's defaults.
        self.settings = settings = Settings.of(self.options)
        self.device = get_device(settings)
        self._memory = OpenClMemory(self.device)
        self.ledger = Ledger(self)
        #: Why products' choices need too large a buffer, as `Screening` has found.
        self.size_problems: cachetools.Cache[object, str | None] = cachetools.LRUCache(1024)
        #: The shapes of tensors that are too large, and that fusing has not removed.
        self._stored_sums: set[Shape] = set()
        self.scheduler = schedule_of(self.device).scheduler(self.device, settings)
        self.tuning = None
        if settings.tune or settings.tuning_file or disk_cache.has_tuning_file():
            from armpy_opencl.tuning.loading import Tuning  # other loads are spared the import

            self.tuning = Tuning(self)

    @property
    def device_name(self) -> str:
        return self.device.name

    @property
    def queue(self) -> Any:
        """The pyopencl queue, on which to create arrays that runs take and fill."""
        return self.device.queue

    def list_devices(self) -> list[str]:
        return describe_devices()

    def create_tensor_handle_factory(self) -> OpenClMemory:
        return self._memory

    def create_memory_manager(self) -> OpenClMemory:
        return SharedMemory(self.device) if finds_addresses(self.device) else self._memory

    def bare_twin(self, as_one_program: bool) -> OpenClBackend:
        """A backend on which to check this one's kernels: default options, and no fallbacks."""
        twin = copy.copy(self)
        twin.settings = Settings(single_launch=as_one_program)
        twin.device = self.device.for_checks()
        twin._memory, twin.ledger = OpenClMemory(twin.device), Ledger(twin, checks=False)
        twin.scheduler, twin.tuning = type(self.scheduler)(twin.device, twin.settings), None
        twin.size_problems, twin._fewest_joined_launches = cachetools.LRUCache(16), 1
        return twin

    def why_not_direct(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """Goes by the verdicts so far, so that `confirm_subgraph` can check kernels together."""
        infos = (*info.inputs, *info.outputs)
        if why_too_large(map(self._once_fused, infos), self):
            return why_too_large(infos, self)
        reason = super().why_not_direct(descriptor, info)
        return reason or Screening.in_plan(self, descriptor, info).problem()

    def _once_fused(self, info: TensorInfo) -> TensorInfo:
        """Integer sums count as 8 bits, since a kernel requantises them before it stores them."""
        may_shrink = info.dtype is DataType.INT32 and not info.constant
        if may_shrink and info.shape not in self._stored_sums:
            return TensorInfo(info.shape, DataType.INT8)
        return info

    def why_unsupported(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        return self._screen_alone(descriptor, info) or super().why_unsupported(descriptor, info)

    def confirm_subgraph(self, subgraph: Network) -> bool:
        infos = (x.info for layer in subgraph.layers for x in (*layer.inputs, *layer.outputs))
        too_large = {each.shape for each in infos if not self._memory.holds(each)}
        if too_large - self._stored_sums:
            self._stored_sums |= too_large
            return False
        screenings = self._screenings(subgraph)
        return not (self._check(screenings) and any(each.problem() for each in screenings))

    def optimize_subgraph(self, subgraph: Network) -> None:
        if self.tuning:
            self.tuning.choose(subgraph)
        screenings = self._screenings(subgraph)
        if self.scheduler.choices:  # they may need kernels that `confirm_subgraph` did not check
            self._check(screenings)
        for each in screenings:
            each.steer()
        self.scheduler.schedule_network(subgraph)
        if self.settings.precision == "float16" and self.ledger.passes(families.HALF):
            store_as_half(subgraph, self.scheduler.magnitudes)

    def _screenings(self, subgraph: Network) -> list[Screening]:
        return [
            Screening.in_plan(self, layer.descriptor, WorkloadInfo.of(layer), layer)
            for layer in subgraph.layers
            if not isinstance(layer.descriptor, ReshapeDescriptor)  # in a plan, it is only a view
        ]

    def _check(self, screenings: Sequence[Screening]) -> bool:
        """Check the layers' kernels, and the stand-ins of those that fail. True if any was new."""
        any_new = False
        while self.ledger.check(family for each in screenings for family in each.families()):
            any_new = True
        return any_new

    def _screen_alone(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """Check a layer's kernels now. Gives a reason that no expansion would overcome."""
        if not any(each.size for each in info.outputs) or self.why_not_direct(descriptor, info):
            return None
        if reason := why_too_large((*info.inputs, *info.outputs), self):
            return reason
        screening = Screening.of(self, descriptor, info)
        self._check([screening])
        screening.steer()
        return screening.problem() if split_product(descriptor) else None

    def create_workload(self, queue: QueueDescriptor) -> IWorkload:
        if isinstance(queue.descriptor, HalfStorageDescriptor):
            layer = queue.descriptor.layer
            workload = self.workloads[type(layer)](attrs.evolve(queue, descriptor=layer), self)
            workload.queue = queue  # by which a plan finds the layer of a workload that fails
            return workload
        queue.validate()
        if reason := self._screen_alone(queue.descriptor, queue.info):
            raise WorkloadError.refusal(self.id, queue, reason)
        return super().create_workload(queue)

    def create_sequence(self, workloads: Sequence[IWorkload]) -> Callable[[], None]:
        kernels = _launches_of(workloads)
        if self.settings.single_launch and all(map(only_enqueues, workloads)):
            everything = [launch for group in kernels.values() for launch in group if launch.tasks]
            if joined := self._as_one_launch(everything):
                return joined
        self._configure(workloads, kernels)

        steps: list[Callable[[], None]] = []
        for enqueues, group in itertools.groupby(parts_of(workloads), only_enqueues):
            if enqueues:
                steps.append(enqueuer(self.device, [one for each in group for one in each.bound]))
            else:
                steps.extend(each.run for each in group)

        def run() -> None:
            for step in steps:
                step()

        return steps[0] if len(steps) == 1 else run

    def _as_one_launch(self, launches: Launches) -> Callable[[], None] | None:
        if (
            len(launches) < self._fewest_joined_launches
            or not finds_addresses(self.device)
            or not self.ledger.passes(families.SINGLE_LAUNCH)
        ):
            return None
        try:
            return single_launch.enqueuer(self.device, launches)
        except DeviceError as error:
            if not self.ledger.checks:
                raise
            self.ledger.distrust(families.SINGLE_LAUNCH, f"cannot be used: {error}")
            return None

    def create_timer(self, workloads: Sequence[IWorkload]) -> Callable[[], list[WorkloadTime]]:
        self._configure(workloads, _launches_of(workloads))
        return EventTimer(self.device, workloads)

    def _configure(
        self, workloads: Sequence[IWorkload], kernels: Mapping[KernelWorkload, Launches]
    ) -> None:
        with self.ledger.noting_failures():
            bound = bind_workloads(self.device, list(kernels), list(kernels.values()))
        for kernel, launches in zip(kernels, bound, strict=True):
            kernel.prebound = launches
        for workload in workloads:
            workload.post_allocation_configure()


def _launches_of(workloads: Sequence[IWorkload]) -> dict[KernelWorkload, Launches]:
    return {each: each.launches() for each in workloads if isinstance(each, KernelWorkload)}
