"""The backend GpuAcc."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from armpy.backend import CompositeWorkload, IWorkload, TableBackend
from armpy.network import Network
from armpy_opencl import single_launch
from armpy_opencl.binding import bind_workloads, enqueuer
from armpy_opencl.device import describe_devices, get_device
from armpy_opencl.handles import OpenClMemory
from armpy_opencl.host_memory import SharedMemory
from armpy_opencl.schedule import schedule_network
from armpy_opencl.schedule.choices import Choice
from armpy_opencl.tuning.loading import Tuning
from armpy_opencl.workloads import general, products
from armpy_opencl.workloads.base import KernelWorkload


class OpenClBackend(TableBackend):
    """Runs layers on an OpenCL device: a GPU if there is one, or else the processor."""

    id = "GpuAcc"
    priority = 100
    option_names = (
        "device",
        "target",
        "schedule",
        "limits",
        "single_launch",
        "winograd",
        "tune",
        "tuning_file",
    )
    workloads = {**general.WORKLOADS, **products.WORKLOADS}

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(options)
        given = {name: str(value) for name, value in self.options.items() if value is not None}
        self.device = get_device(*map(given.get, ("device", "target", "schedule", "limits")))
        self._memory = (SharedMemory if self.device.target.native else OpenClMemory)(self.device)
        #: The form that each 3x3 convolution's weights were given, by their content.
        self.winograd_sizes: dict[bytes, int | None] = {}
        #: Tuned choices by `problem_key`, which scheduling prefers to its defaults.
        self.choices: dict[str, Choice] = {}
        self.tuning = Tuning(self)

    @property
    def device_name(self) -> str:
        return self.device.name

    def list_devices(self) -> list[str]:
        return describe_devices()

    def create_tensor_handle_factory(self) -> OpenClMemory:
        return self._memory

    def optimize_subgraph(self, subgraph: Network) -> None:
        self.tuning.choose(subgraph)
        schedule_network(subgraph, self)

    def create_sequence(self, workloads: Sequence[IWorkload]) -> Callable[[], None]:
        kernels = [each for each in workloads if isinstance(each, KernelWorkload)]
        groups = [each.launches() for each in kernels]
        if self.options.get("single_launch", True) and all(map(_only_enqueues, workloads)):
            everything = [launch for group in groups for launch in group if launch.tasks]
            if single_launch.pays(self.device, everything):
                return single_launch.enqueuer(self.device, everything)
        bound = bind_workloads(self.device, kernels, groups)
        for kernel, launches in zip(kernels, bound, strict=True):
            kernel.prebound = launches
        for workload in workloads:
            workload.post_allocation_configure()

        steps: list[Callable[[], None]] = []
        for only_enqueues, group in itertools.groupby(_parts(workloads), _only_enqueues):
            if only_enqueues:
                steps.append(enqueuer(self.device, [one for each in group for one in each.bound]))
            else:
                steps.extend(each.run for each in group)

        def run() -> None:
            for step in steps:
                step()

        return steps[0] if len(steps) == 1 else run


def _parts(workloads: Sequence[IWorkload]) -> Iterator[Any]:
    for workload in workloads:
        yield from _parts(workload.parts) if isinstance(workload, CompositeWorkload) else [workload]


def _only_enqueues(workload: IWorkload) -> bool:
    return type(workload).run is KernelWorkload.run
