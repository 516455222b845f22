"""Finds the families of kernels that one layer needs, and a usable kernel for it."""

from __future__ import annotations

import functools
from collections.abc import Iterable

import attrs

from armpy import Descriptor, WorkloadInfo, layers
from armpy.network import Constant
from armpy_opencl.kernel_checks import families
from armpy_opencl.kernel_checks.oversized_tensors import SizeCheck
from armpy_opencl.schedule.choices import (
    WINOGRAD_SIZES,
    Choice,
    problem_key,
)
from armpy_opencl.workloads.common.reduce import reduces_in_teams
from armpy_opencl.workloads.context import WorkloadContext


@attrs.define(slots=False)
class Screening:
    """One layer for which the backend has a workload. Nothing here runs a kernel."""

    context: WorkloadContext
    layer: Descriptor
    info: WorkloadInfo

    def families(self) -> list[str]:
        """The families that the layer may run on, by the verdicts so far."""
        found = families.of_layer(self.layer, self.info, self.context.scheduler)
        if isinstance(self.layer, layers.ReduceDescriptor):
            in_teams = reduces_in_teams(self.layer, self.info.inputs[0].dtype, self.context)
            found.append(families.TEAM_REDUCTION if in_teams else families.REDUCTION)
        return found

    def problem(self) -> str | None:
        """Why no kernel can run the layer, by the verdicts so far."""
        return self.context.ledger.problem(*self.families())

    def steer(self) -> None:
        """Where scheduling could give the layer an unusable kernel, choose a usable one for it."""


@attrs.define(slots=False)
class ProductScreening(Screening):
    """A convolution or matrix product, which has several kernels to choose from."""

    sizes: SizeCheck
    #: A plan packs constant weights on the host, and a lone layer packs them on the device.
    packs_on_host: bool = False
    #: Without their values, scheduling never chooses Winograd's form.
    weights: Constant | None = None

    def families(self) -> list[str]:
        chosen = filter(None, (self._first_usable(self._plain), self._best_usable()))
        return super().families() + [name for each in chosen for name in self._families_of(each)]

    def problem(self) -> str | None:
        if not self._first_usable(self._plain):
            return self._why_not(self._plain[0])
        return self.context.ledger.problem(*super().families())

    def steer(self) -> None:
        if any(map(self._why_not, self._offered)) and (choice := self._best_usable()):
            self.context.scheduler.choices[self._key] = choice

    @functools.cached_property
    def _offered(self) -> list[Choice]:
        return self.context.scheduler.candidates(self.layer, self.info.inputs)

    @functools.cached_property
    def _plain(self) -> list[Choice]:
        """The choices on offer, apart from Winograd's."""
        return [each for each in self._offered if each.algorithm not in WINOGRAD_SIZES]

    @functools.cached_property
    def _key(self) -> str:
        return problem_key(self.layer, self.info.inputs)

    def _first_usable(self, choices: Iterable[Choice]) -> Choice | None:
        return next((each for each in choices if not self._why_not(each)), None)

    def _best_usable(self) -> Choice | None:
        """The tuned or default choice, or else one that stands in for it."""
        choices = self.context.scheduler.choices
        tuned = choices and choices.get(self._key)
        wanted = next((each for each in self._offered if each == tuned), self._offered[0])
        # Scheduling may yet replace Winograd's form by the first plain one.
        if wanted not in self._plain and (not self.weights or self._why_not(self._plain[0])):
            return self._first_usable(self._plain)
        return self._first_usable([wanted, *self._plain])

    def _families_of(self, choice: Choice) -> list[str]:
        return families.of_product(self.layer, self.info.inputs[1], choice)

    def _why_not(self, choice: Choice) -> str | None:
        if reason := self.context.ledger.problem(*self._families_of(choice)):
            return reason
        weights = self.weights if choice.algorithm in WINOGRAD_SIZES else None
        return self.sizes.why_choice_too_large(
            self.layer, self.info, choice, weights, self.packs_on_host
        )
