"""Keeps layers away from kernels that are distrusted, and from buffers that are too large."""

from __future__ import annotations

from collections.abc import Sequence

from armpy import Descriptor, Network, WorkloadInfo
from armpy.layers import ReshapeDescriptor
from armpy.network import Layer
from armpy_opencl.kernel_checks.ledger import Ledger
from armpy_opencl.kernel_checks.oversized_tensors import SizeCheck
from armpy_opencl.kernel_checks.screen_layer import ProductScreening, Screening
from armpy_opencl.schedule.choices import split_product
from armpy_opencl.schedule.scheduler import Scheduler


class Screener:
    """Screens the layers of a plan in three steps, or a lone layer in one.

    Layers are assigned by `known_problem`, which runs nothing. `confirm` then checks all of their
    kernels together, which saves compiles, and `steer` picks usable kernels before scheduling.
    """

    def __init__(self, scheduler: Scheduler, ledger: Ledger) -> None:
        self.device, self.scheduler, self.ledger = scheduler.device, scheduler, ledger
        self.sizes = SizeCheck(scheduler)

    def known_problem(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """Why no kernel can run a plan's layer, by the verdicts so far."""
        return self._screening(descriptor, info, in_plan=True).problem()

    def confirm(self, subgraph: Network) -> bool:
        """Check a fused network. False means that its layers must be assigned again."""
        if self.sizes.note_stored_tensors(subgraph):
            return False
        screenings = self._screenings(subgraph)
        return not (self._check(screenings) and any(each.problem() for each in screenings))

    def steer(self, subgraph: Network) -> None:
        """Give the scheduler a usable choice for each product that could get an unusable one."""
        screenings = self._screenings(subgraph)
        if self.scheduler.choices:  # tuned choices may need kernels that `confirm` did not check
            self._check(screenings)
        for each in screenings:
            each.steer()

    def check_alone(self, descriptor: Descriptor, info: WorkloadInfo) -> str | None:
        """Check and steer a layer outside a plan. Gives a reason that no expansion overcomes."""
        if reason := self.sizes.why_too_large((*info.inputs, *info.outputs)):
            return reason
        screening = self._screening(descriptor, info, in_plan=False)
        self._check([screening])
        screening.steer()
        return screening.problem() if isinstance(screening, ProductScreening) else None

    def _screening(
        self, descriptor: Descriptor, info: WorkloadInfo, in_plan: bool, layer: Layer | None = None
    ) -> Screening:
        if not split_product(descriptor):
            return Screening(self, descriptor, info)
        weights = layer.inputs[1].constant if layer else None
        return ProductScreening(self, descriptor, info, self.sizes, in_plan, weights)

    def _screenings(self, subgraph: Network) -> list[Screening]:
        return [
            self._screening(layer.descriptor, WorkloadInfo.of(layer), in_plan=True, layer=layer)
            for layer in subgraph.layers
            if not isinstance(layer.descriptor, ReshapeDescriptor)  # in a plan, it is only a view
        ]

    def _check(self, screenings: Sequence[Screening]) -> bool:
        """Check the layers' kernels, and the stand-ins of those that fail. True if any was new."""
        any_new = False
        while self.ledger.check(family for each in screenings for family in each.families()):
            any_new = True
        return any_new
