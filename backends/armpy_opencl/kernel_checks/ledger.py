"""Records which families of kernels one backend may use, and why it avoids the others."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import attrs

from armpy.backend import WorkloadError
from armpy.errors import ArmpyError, DeviceError
from armpy_opencl.compile.programs import progress
from armpy_opencl.device.device import Device
from armpy_opencl.execute.workload import BindingError
from armpy_opencl.kernel_checks import families

_Result = TypeVar("_Result")

_log = logging.getLogger("armpy")


@attrs.define
class Ledger:
    """Checks a family when it is first needed. The device keeps the verdict for later processes."""

    _device: Device
    #: Runs families on their known answers, as one launch or not, and names the wrong ones.
    _wrong_families: Callable[[Sequence[str], bool], list[str]]
    #: If False, every family is believed, and every failure is raised as it is.
    checks: bool = True
    #: Why each family is not used.
    problems: dict[str, str] = attrs.Factory(dict)

    def problem(self, *names: str) -> str | None:
        """What is known to be wrong with any of these families. This runs nothing."""
        for family in names if self.checks else ():
            if self._device.verdicts.get(family) is False:
                self._distrust(family, f"gives wrong values on {self._device.name}")
        return next(filter(None, map(self.problems.get, names)), None)

    def passes(self, family: str) -> bool:
        """Whether the family can be used. One that has no verdict yet is checked first."""
        self.check([family])
        return not self.problem(family)

    def attempt(self, family: str, prepare: Callable[[], _Result]) -> _Result | None:
        """Call `prepare` if the family passes. If that fails, the family is distrusted."""
        if not self.passes(family):
            return None
        try:
            return prepare()
        except DeviceError as error:
            if not self.checks:
                raise
            self._distrust(family, f"cannot be used: {error}")
            return None

    def check(self, names: Iterable[str]) -> bool:
        """Check those of the families that have no verdict. Returns whether there were any."""
        verdicts = self._device.verdicts
        unknown = sorted(
            family
            for family in set(names)
            if self.checks and verdicts.get(family) is None and family not in self.problems
        )
        if not unknown:
            return False
        progress.info("checking the driver's kernels: %s", ", ".join(unknown))
        if self._pass_together(unknown):
            return True
        for family in unknown:
            try:
                wrong = self._wrong_families([family], family == families.SINGLE_LAUNCH)
            except ArmpyError as error:
                self._distrust(family, f"cannot be used: {error}")
            else:
                verdicts.record(family, not wrong)
        return True

    def _pass_together(self, names: Sequence[str]) -> bool:
        """Try several families as one launch. Where all are right, that takes only one compile."""
        if len(names) < 2 or not self._device.target.runs_on_host:
            return False
        try:
            if self._wrong_families([x for x in names if x != families.SINGLE_LAUNCH], True):
                return False
        except ArmpyError:
            return False
        for family in (*names, families.SINGLE_LAUNCH):
            self._device.verdicts.record(family, True)
        return True

    def _distrust(self, family: str, problem: str) -> None:
        if family not in self.problems:
            self.problems[family] = reason = f"its {family} kernel {problem}"
            _log.warning("GpuAcc does without a kernel, because %s", reason)

    @contextlib.contextmanager
    def noting_failures(self) -> Iterator[None]:
        """Surrounds binding, and turns its failure into a WorkloadError that asks for a new plan.

        In that plan a plainer kernel replaces the one that failed. If there is none, the layer goes
        to the next backend.
        """
        try:
            yield
        except BindingError as error:
            if not self.checks:
                raise
            known, lost = set(self.problems), []
            for workload, failure in error.failures.items():
                family = families.replaceable(failure.launch)
                if family and family not in known:
                    self._distrust(family, f"cannot be used: {failure}")
                else:
                    lost.append((workload.queue, str(failure)))
            retry = len(self.problems) > len(known)
            raise WorkloadError(str(error), lost, retry=retry) from error
