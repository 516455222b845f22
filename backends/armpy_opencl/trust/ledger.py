"""What one backend may rely on: it checks families of kernels, and notes those that fail."""

from __future__ import annotations

import contextlib
import logging
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from armpy.backend import WorkloadError
from armpy.errors import ArmpyError
from armpy_opencl.execute.binding import BindingError, progress
from armpy_opencl.trust import families

if TYPE_CHECKING:
    from armpy_opencl.backend import OpenClBackend

_log = logging.getLogger("armpy")


class Ledger:
    """With `checks` off, every family is believed and every failure is raised as it is."""

    def __init__(self, backend: OpenClBackend, checks: bool = True) -> None:
        self._backend: OpenClBackend = weakref.proxy(backend)  # which owns the ledger
        self.checks = checks
        #: Why each family is not used.
        self.problems: dict[str, str] = {}

    def problem(self, *names: str) -> str | None:
        """What is known to be wrong with any of these families. This runs nothing."""
        device = self._backend.device
        for family in names if self.checks else ():
            if device.verdicts.get(family) is False:
                self.distrust(family, f"gives wrong values on {device.name}")
        return next(filter(None, map(self.problems.get, names)), None)

    def passes(self, family: str) -> bool:
        self.check([family])
        return not self.problem(family)

    def check(self, names: Iterable[str]) -> bool:
        """Check those of the families that have no verdict. Returns whether there were any."""
        device = self._backend.device
        unknown = sorted(
            family
            for family in set(names)
            if self.checks and device.verdicts.get(family) is None and family not in self.problems
        )
        if not unknown:
            return False
        progress.info("checking the driver's kernels: %s", ", ".join(unknown))
        if not (device.target.runs_on_host and unknown[1:] and self._pass_as_one_program(unknown)):
            for family in unknown:
                try:
                    wrong = self._wrong([family], family == families.SINGLE_LAUNCH)
                except ArmpyError as error:
                    self.distrust(family, f"cannot be used: {error}")
                else:
                    device.verdicts.record(family, not wrong)
        return True

    def _pass_as_one_program(self, names: Sequence[str]) -> bool:
        """A shortcut that saves most of the compiler's time, where nothing is wrong."""
        with contextlib.suppress(ArmpyError):
            if not self._wrong([each for each in names if each != families.SINGLE_LAUNCH], True):
                for family in (*names, families.SINGLE_LAUNCH):
                    self._backend.device.verdicts.record(family, True)
                return True
        return False

    def _wrong(self, names: Sequence[str], as_one_program: bool) -> list[str]:
        from armpy_opencl.trust.checking import wrong_families  # a warm start is spared the import

        bare = self._backend.bare_twin(as_one_program)
        if families.REDUCTION in names:
            bare.ledger.problems[families.TEAM_REDUCTION] = "is not the one to check"
        return wrong_families(bare, names)

    def distrust(self, family: str, problem: str) -> None:
        if family not in self.problems:
            self.problems[family] = reason = f"its {family} kernel {problem}"
            _log.warning("GpuAcc does without a kernel, because %s", reason)

    @contextlib.contextmanager
    def noting_failures(self) -> Iterator[None]:
        """Surrounds binding. A kernel that fails gives way to a plainer one, or loses its layer."""
        try:
            yield
        except BindingError as error:
            if not self.checks:
                raise
            known, lost = set(self.problems), []
            for workload, failure in error.failures.items():
                family = families.replaceable(failure.launch)
                if family and family not in known:
                    self.distrust(family, f"cannot be used: {failure}")
                else:
                    lost.append((workload.queue, str(failure)))
            retry = len(self.problems) > len(known)
            raise WorkloadError(str(error), lost, retry=retry) from error
