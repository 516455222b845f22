"""The base of every workload that runs kernels."""

from __future__ import annotations

import abc
from typing import Any

from armpy import DataType, IWorkload, WorkloadInfo
from armpy_opencl.binding import BoundLaunch, bind, enqueuer
from armpy_opencl.device import Device
from armpy_opencl.launch import Launches
from armpy_opencl.target import Target


class KernelWorkload(IWorkload):
    """A subclass describes its `launches`; compiling, binding and enqueueing are done here."""

    #: Launches that a sequence has bound together with others, for the next `configure`.
    prebound: list[BoundLaunch] | None = None
    bound: list[BoundLaunch]

    @property
    def device(self) -> Device:
        return self.backend.device

    @property
    def target(self) -> Target:
        return self.device.target

    @classmethod
    def why_unsupported(cls, descriptor: Any, info: WorkloadInfo, backend: Any) -> str | None:
        if not descriptor.is_basic(info.inputs, info.outputs):
            return f"it has no kernel for this form of {descriptor.kind}"
        types = {each.dtype for each in (*info.inputs, *info.outputs)}
        if DataType.FLOAT64 in types and not backend.device.has_float64:
            return f"{backend.device_name} has no float64"
        return None

    @abc.abstractmethod
    def launches(self) -> Launches:
        """The kernel runs that compute the outputs, in order. Every handle has memory by now."""

    def configure(self) -> None:
        prebound, self.prebound = self.prebound, None
        self.bound = bind(self.device, [self.launches()])[0] if prebound is None else prebound
        self._enqueue = enqueuer(self.device, self.bound)

    def run(self) -> None:
        self._enqueue()
