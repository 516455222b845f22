"""Keeps layers away from kernels that are distrusted, and from buffers that are too large."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import attrs

from armpy import Descriptor, Tensor, TensorInfo, WorkloadInfo, layers
from armpy.backend.composite import expansion_network
from armpy.network import Constant, Layer
from armpy_opencl.schedule.choices import (
    WINOGRAD_SIZES,
    Choice,
    problem_key,
    split_product,
)
from armpy_opencl.trust import families
from armpy_opencl.workloads.common.reduce import reduces_in_teams

if TYPE_CHECKING:
    from armpy_opencl.backend import OpenClBackend

#: Kernels' 32-bit offsets run past a tensor's end by up to a tile, so they need room to spare.
_MOST_ELEMENTS = 2**30
#: Finding a product's buffers takes a millisecond, so it is skipped where its tensors could grow
#: by this factor. One 8-bit filter that is padded to a block of 64 int32 grows by 256.
_MOST_GROWTH = 512


def why_too_large(infos: Iterable[TensorInfo], backend: OpenClBackend) -> str | None:
    memory = backend.create_tensor_handle_factory()
    for each in infos:
        if each.size > _MOST_ELEMENTS:
            return f"{each} has more than {_MOST_ELEMENTS:,} elements"
        if not memory.holds(each):
            return (
                f"{backend.device_name} allocates at most {memory.largest_arena:,} bytes at once, "
                f"too few for {each}"
            )
    return None


@attrs.define(slots=False)
class Screening:
    """One layer for which the backend has a workload. Nothing here runs a kernel."""

    backend: OpenClBackend
    layer: Descriptor
    info: WorkloadInfo

    @staticmethod
    def of(backend: OpenClBackend, layer: Descriptor, info: WorkloadInfo) -> Screening:
        """For a layer outside a plan."""
        return (ProductScreening if split_product(layer) else Screening)(backend, layer, info)

    @staticmethod
    def in_plan(
        backend: OpenClBackend, layer: Descriptor, info: WorkloadInfo, placed: Layer | None = None
    ) -> Screening:
        if not split_product(layer):
            return Screening(backend, layer, info)
        weights = placed.inputs[1].constant if placed else None
        return ProductScreening(backend, layer, info, packs_on_host=True, weights=weights)

    def families(self) -> list[str]:
        """Those that the layer may run on, by the verdicts so far."""
        found = families.of_layer(self.layer, self.info)
        if isinstance(self.layer, layers.ReduceDescriptor):
            in_teams = reduces_in_teams(self.layer, self.info.inputs[0].dtype, self.backend)
            found.append(families.TEAM_REDUCTION if in_teams else families.REDUCTION)
        return found

    def problem(self) -> str | None:
        """Why no kernel can run the layer, by the verdicts so far."""
        return self.backend.ledger.problem(*self.families())

    def steer(self) -> None:
        """Where scheduling could give the layer an unusable kernel, choose a usable one for it."""


@attrs.define(slots=False)
class ProductScreening(Screening):
    """A convolution or matrix product, which has several kernels to choose from."""

    #: A plan packs constant weights on the host, so only the last step takes the device's memory.
    packs_on_host: bool = False
    #: Without their values, scheduling never chooses Winograd's form.
    weights: Constant | None = None

    def families(self) -> list[str]:
        chosen = filter(None, (self._first_usable(self._plain), self._best_usable()))
        return super().families() + [name for each in chosen for name in self._families_of(each)]

    def problem(self) -> str | None:
        if not self._first_usable(self._plain):
            return self._why_not(self._plain[0])
        return self.backend.ledger.problem(*super().families())

    def steer(self) -> None:
        if any(map(self._why_not, self._offered)) and (choice := self._best_usable()):
            self.backend.scheduler.choices[self._key] = choice

    @functools.cached_property
    def _offered(self) -> list[Choice]:
        return self.backend.scheduler.candidates(self.layer, self.info.inputs)

    @functools.cached_property
    def _plain(self) -> list[Choice]:
        return [each for each in self._offered if each.algorithm not in WINOGRAD_SIZES]

    @functools.cached_property
    def _key(self) -> str:
        return problem_key(self.layer, self.info.inputs)

    def _first_usable(self, choices: Iterable[Choice]) -> Choice | None:
        return next((each for each in choices if not self._why_not(each)), None)

    def _best_usable(self) -> Choice | None:
        """The tuned or default choice, or else one that stands in for it."""
        tuned = self.backend.scheduler.choices and self.backend.scheduler.choices.get(self._key)
        wanted = next((each for each in self._offered if each == tuned), self._offered[0])
        # Scheduling may yet replace Winograd's form by the first plain one.
        if wanted not in self._plain and (not self.weights or self._why_not(self._plain[0])):
            return self._first_usable(self._plain)
        return self._first_usable([wanted, *self._plain])

    def _families_of(self, choice: Choice) -> list[str]:
        return families.of_product(self.layer, self.info.inputs[1].dtype, choice)

    def _why_not(self, choice: Choice) -> str | None:
        if reason := self.backend.ledger.problem(*self._families_of(choice)):
            return reason
        largest = max(each.nbytes for each in (*self.info.inputs, *self.info.outputs))
        if largest * _MOST_GROWTH <= self.backend.device.limits.largest_allocation:
            return None
        weights = self.weights.key if self.weights and choice not in self._plain else None
        key = (self._key, choice.algorithm, choice.tile[1], self.packs_on_host, weights)
        known = self.backend.size_problems
        if key not in known:
            known[key] = why_too_large(self._buffers(choice), self.backend)
        return known[key]

    def _buffers(self, choice: Choice) -> list[TensorInfo]:
        """The packed weights, padded inputs and other tensors that a choice adds to the layer's."""
        forced = self.backend.scheduler.with_choices({self._key: choice})

        def schedule(inputs: Sequence[Tensor], _: object) -> Sequence[Tensor] | None:
            x, weights, *operands = inputs
            if self.weights:
                weights = x.network.share_constant(self.weights, weights.info)
            return forced.schedule_product(self.layer, [x, weights, *operands])

        network = expansion_network(self.layer, self.info, schedule)
        assert network is not None
        own = {*network.inputs.values(), *network.outputs.values()}
        varying, buffers = {each for each in own if not each.info.constant}, []
        for part in network.layers:
            if not (self.packs_on_host and varying.isdisjoint(part.inputs)):
                varying.update(part.outputs)
                buffers += [each.info for each in (*part.inputs, *part.outputs) if each not in own]
        return buffers
