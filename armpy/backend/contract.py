"""What a backend implements."""

from __future__ import annotations

import abc
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from armpy.backend.handles import HostMemory, HostTensorHandle, IMemoryManager, ITensorHandleFactory
from armpy.backend.workload import IWorkload, QueueDescriptor, WorkloadInfo, WorkloadTime
from armpy.errors import BackendError
from armpy.layers import Descriptor
from armpy.network import Network


class ILayerSupport(abc.ABC):
    """Says which layers a backend runs."""

    @abc.abstractmethod
    def why_unsupported(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """The reason why `create_workload` would refuse this valid layer, or None."""

    def why_not_direct(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """Like `why_unsupported`, but also refuses a layer that would run as its expansion.

        The optimizer expands such a layer itself, so that it can fuse the parts.
        """
        return self.why_unsupported(descriptor, info)


class IWorkloadFactory(abc.ABC):
    """Turns queue descriptors into workloads."""

    @abc.abstractmethod
    def create_workload(self, queue: QueueDescriptor) -> IWorkload:
        """Validate the queue descriptor and create its workload. The handles need no memory yet."""

    def create_sequence(self, workloads: Sequence[IWorkload]) -> Callable[[], None]:
        """Configure a plan's workloads, and return a function that runs them in order."""
        for workload in workloads:
            workload.post_allocation_configure()

        def run() -> None:
            for workload in workloads:
                workload.run()

        return run

    def create_timer(self, workloads: Sequence[IWorkload]) -> Callable[[], list[WorkloadTime]]:
        """Like `create_sequence`, but the function waits, and returns each workload's time."""
        for workload in workloads:
            workload.post_allocation_configure()
        return lambda: [_time_on_host(workload) for workload in workloads]


def _time_on_host(workload: IWorkload) -> WorkloadTime:
    started = time.perf_counter()
    workload.run()
    if not isinstance(workload.outputs[0], HostTensorHandle):
        workload.outputs[0].read()  # the contract's only way to wait for a device
    return WorkloadTime(time.perf_counter() - started, (workload.descriptor.kind,))


class IBackend(abc.ABC):
    """A way of running layers. One that cannot work here raises BackendError when constructed."""

    id: ClassVar[str]
    #: Without a list of backends, those with a higher priority are preferred.
    priority: ClassVar[int] = 0
    #: The options that the backend takes.
    option_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(options, Mapping | None):
            raise BackendError(f"{self.id}'s options are a dict by name, not {options!r}")
        self.options = dict(options or {})
        if unknown := [name for name in self.options if name not in self.option_names]:
            known = ", ".join(self.option_names) or "none"
            raise BackendError(f"{self.id} has no option {unknown[0]!r}; its options: {known}")

    def __repr__(self) -> str:
        return f"<Backend {self.id} on {self.device_name}>"

    @property
    def device_name(self) -> str:
        """The device that this instance runs on."""
        return "the host processor"

    def list_devices(self) -> list[str]:
        """Every device that the backend could run on."""
        return [self.device_name]

    @abc.abstractmethod
    def get_layer_support(self) -> ILayerSupport: ...

    @abc.abstractmethod
    def create_workload_factory(self) -> IWorkloadFactory: ...

    def create_tensor_handle_factory(self) -> ITensorHandleFactory:
        return HostMemory()

    def create_memory_manager(self) -> IMemoryManager | None:
        """The maker of arenas. With None, every tensor has memory of its own."""
        handles = self.create_tensor_handle_factory()
        return handles if isinstance(handles, IMemoryManager) else None

    def confirm_subgraph(self, subgraph: Network) -> bool:
        """Make checks that are too slow for single layers, on this backend's part of a network.

        Return False if `why_not_direct` now refuses some of it: the layers are assigned again.
        """
        return True

    def optimize_subgraph(self, subgraph: Network) -> None:  # noqa: B027 - optional
        """Rewrite this backend's part of a network in place, into layers that it supports."""
