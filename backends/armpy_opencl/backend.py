"""The backend GpuAcc."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from armpy.backend import IWorkload, QueueDescriptor, TableBackend, WorkloadInfo, WorkloadTime
from armpy.layers import Descriptor
from armpy.network import Network
from armpy_opencl import disk_cache, single_launch
from armpy_opencl.binding import bind_workloads, enqueuer
from armpy_opencl.device import describe_devices, get_device
from armpy_opencl.handles import OpenClMemory
from armpy_opencl.host_memory import SharedMemory
from armpy_opencl.launch import Launches
from armpy_opencl.options import Settings
from armpy_opencl.schedule import schedule_network
from armpy_opencl.schedule.choices import Choice
from armpy_opencl.schedule.half_precision import HalfStorageDescriptor, store_as_half
from armpy_opencl.timing import EventTimer
from armpy_opencl.workloads import general, products
from armpy_opencl.workloads.base import KernelWorkload, only_enqueues, parts_of

#: Kernels' 32-bit offsets run past a tensor's end by up to a tile, so they need room to spare.
_MOST_ELEMENTS = 2**30


class OpenClBackend(TableBackend):
    """Runs layers on an OpenCL device: a GPU if there is one, or else the processor."""

    id = "GpuAcc"
    priority = 100
    option_names = tuple(attrs.fields_dict(Settings))
    workloads = {**general.WORKLOADS, **products.WORKLOADS}

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        #: The options, checked and typed, with the environment's defaults.
        self.settings = settings = Settings.of(self.options)
        self._magnitudes: dict[bytes, float] = {}
        self.device = get_device(settings)
        self._memory = (SharedMemory if self.device.target.native else OpenClMemory)(self.device)
        #: The form that each 3x3 convolution's weights were given, by their content.
        self.winograd_sizes: dict[bytes, int | None] = {}
        #: Tuned choices by `problem_key`, which scheduling prefers to its defaults.
        self.choices: dict[str, Choice] = {}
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

    def why_not_direct(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        for each in (*info.inputs, *info.outputs):
            if each.size > _MOST_ELEMENTS:
                return f"{each} has more than {_MOST_ELEMENTS:,} elements"
        return super().why_not_direct(descriptor, info)

    def optimize_subgraph(self, subgraph: Network) -> None:
        if self.tuning:
            self.tuning.choose(subgraph)
        schedule_network(subgraph, self)
        if self.settings.precision == "float16":
            store_as_half(subgraph, self._magnitudes)

    def create_workload(self, queue: QueueDescriptor) -> IWorkload:
        if not isinstance(queue.descriptor, HalfStorageDescriptor):
            return super().create_workload(queue)
        layer = queue.descriptor.layer
        return self.workloads[type(layer)](attrs.evolve(queue, descriptor=layer), self)

    def create_sequence(self, workloads: Sequence[IWorkload]) -> Callable[[], None]:
        kernels = _launches_of(workloads)
        if self.settings.single_launch and all(map(only_enqueues, workloads)):
            everything = [launch for group in kernels.values() for launch in group if launch.tasks]
            if single_launch.pays(self.device, everything):
                return single_launch.enqueuer(self.device, everything)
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

    def create_timer(self, workloads: Sequence[IWorkload]) -> Callable[[], list[WorkloadTime]]:
        self._configure(workloads, _launches_of(workloads))
        return EventTimer(self.device, workloads)

    def _configure(
        self, workloads: Sequence[IWorkload], kernels: Mapping[KernelWorkload, Launches]
    ) -> None:
        bound = bind_workloads(self.device, list(kernels), list(kernels.values()))
        for kernel, launches in zip(kernels, bound, strict=True):
            kernel.prebound = launches
        for workload in workloads:
            workload.post_allocation_configure()


def _launches_of(workloads: Sequence[IWorkload]) -> dict[KernelWorkload, Launches]:
    return {each: each.launches() for each in workloads if isinstance(each, KernelWorkload)}
