"""What decides GpuAcc's part in a plan, for the cache of plans on disk."""

from __future__ import annotations

from typing import Any

import attrs

from armpy_opencl.schedule.scheduler import Scheduler


@attrs.frozen
class Decisions:
    """What a plan has relied on, and what the session's later plans have to follow."""

    #: The families of kernels that were known to be right.
    passed: list[str]
    #: The scheduler's tables, by the names of its fields.
    tables: dict[str, dict[Any, Any]]

    @classmethod
    def of(cls, scheduler: Scheduler) -> Decisions:
        return cls(scheduler.device.verdicts.passed(), _tables(scheduler))

    def pass_to(self, scheduler: Scheduler) -> bool:
        """Fill a scheduler's tables, unless one of the families is no longer known to be right."""
        if not all(map(scheduler.device.verdicts.get, self.passed)):
            return False
        for name, table in _tables(scheduler).items():
            table.update(self.tables[name])
        return True


def scheduling_key(scheduler: Scheduler) -> str:
    """The code, the driver, the device, the options, and what the scheduler has decided so far."""
    device = scheduler.device
    # These two options only say where to look. The key has what was found there.
    settings = attrs.evolve(scheduler.settings, device=None, tuning_file=None)
    # The cpu schedule counts cores only in its launches, so its plans serve any number of them.
    units = None if device.schedule == "cpu" else device.compute_units
    found = device.verdicts.setup, device.limits, units
    return repr((*found, settings, _tables(scheduler)))


def _tables(scheduler: Scheduler) -> dict[str, dict[Any, Any]]:
    fields = attrs.asdict(scheduler, recurse=False)
    return {name: value for name, value in fields.items() if isinstance(value, dict)}
