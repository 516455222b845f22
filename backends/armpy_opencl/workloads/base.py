"""The base of every workload that runs kernels."""

from __future__ import annotations

import abc
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from armpy import DataType, IWorkload, WorkloadInfo
from armpy.backend import CompositeWorkload
from armpy_opencl.codegen.target import Target
from armpy_opencl.device.device import Device
from armpy_opencl.execute.binding import BoundLaunch, bind_workloads, enqueuer
from armpy_opencl.execute.launch import Launches
from armpy_opencl.workloads.context import WorkloadContext


class KernelWorkload(IWorkload):
    """A subclass describes its `launches`; compiling, binding and enqueueing are done here."""

    backend: WorkloadContext
    #: Launches that a sequence has bound together with others, for the next `configure`.
    prebound: list[BoundLaunch] | None = None
    bound: list[BoundLaunch]

    @property
    def device(self) -> Device:
        return self.backend.device

    @property
    def target(self) -> Target:
        return self.device.target

    @functools.cached_property
    def work_group_limit(self) -> int:
        """The largest cooperative group. Binding lowers it if a built kernel takes fewer."""
        return self.device.limits.work_group

    @classmethod
    def why_unsupported_types(cls, types: Iterable[DataType], device: Device) -> str | None:
        for dtype in types:
            if dtype.itemsize == 8 and not (
                device.has_float64 if dtype.is_float else device.has_int64
            ):
                return f"{device.name} has no {dtype}"
        return None

    @classmethod
    def why_unsupported(
        cls, descriptor: Any, info: WorkloadInfo, backend: WorkloadContext
    ) -> str | None:
        if not descriptor.is_basic(info.inputs, info.outputs):
            return f"it has no kernel for this form of {descriptor.kind}"
        types = (each.dtype for each in (*info.inputs, *info.outputs))
        return cls.why_unsupported_types(types, backend.device)

    @abc.abstractmethod
    def launches(self) -> Launches:
        """The kernel runs that compute the outputs, in order. Every handle has memory by now."""

    def configure(self) -> None:
        prebound, self.prebound = self.prebound, None
        if prebound is None:
            with self.backend.ledger.noting_failures():
                [prebound] = bind_workloads(self.device, [self], [self.launches()])
        self.bound = prebound
        self._enqueue = enqueuer(self.device, self.bound)

    def run(self) -> None:
        self._enqueue()


def parts_of(workloads: Sequence[IWorkload]) -> Iterator[Any]:
    """The workloads, with each composite one replaced by its parts."""
    for each in workloads:
        yield from parts_of(each.parts) if isinstance(each, CompositeWorkload) else [each]


def only_enqueues(workload: IWorkload) -> bool:
    return type(workload).run is KernelWorkload.run
