"""What a workload may use of its backend."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from armpy_opencl.device.device import Device
from armpy_opencl.schedule.scheduler import Scheduler

#: The families of kernels that a workload asks the ledger about, because plainer ones can stand in.
TEAM_REDUCTION, STAGED_TRANSPOSE = "team reduction", "staged transpose"


class KernelLedger(Protocol):
    """Knows which families of kernels the driver gets right."""

    def problem(self, *names: str) -> str | None:
        """What is known to be wrong with any of these families. This runs nothing."""

    def passes(self, family: str) -> bool:
        """Whether the family can be used. One that has no verdict yet is checked first."""

    def noting_failures(self) -> AbstractContextManager[None]:
        """Surrounds binding, so that a kernel that fails can give way to a plainer one."""


class WorkloadContext(Protocol):
    """The part of `OpenClBackend` that a workload sees as its `backend`."""

    @property
    def device(self) -> Device: ...

    @property
    def scheduler(self) -> Scheduler: ...

    @property
    def ledger(self) -> KernelLedger: ...
