"""Finds the tensors that are too large for the device, or for its kernels' offsets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cachetools

from armpy import DataType, Descriptor, Network, Tensor, TensorInfo, WorkloadInfo
from armpy.backend.expansion import expansion_network
from armpy.network import Constant
from armpy.sizes import example
from armpy.tensor import Shape
from armpy_opencl.memory.handles import SLACK_BYTES, OpenClMemory
from armpy_opencl.schedule.choices import Choice, problem_key
from armpy_opencl.schedule.scheduler import Scheduler

#: Kernels' 32-bit offsets run past a tensor's end by up to a tile, so they need room to spare.
_MOST_ELEMENTS = 2**30
#: No buffer of a product is more than this many times its largest tensor. The worst case, one
#: 8-bit filter that is padded to a block of 64 int32, grows 256 times.
_MOST_GROWTH = 512


class SizeCheck:
    """Each `why_` method gives the reason why something does not fit, or None if it fits.

    With free sizes the answer is the example's. Comparing a tensor with a limit leaves a guard, so
    a request that does not fit gets a plan of its own, in which the layer is refused.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._memory = scheduler, OpenClMemory(scheduler.device)
        largest, unit = self._memory.largest_arena, self._memory.alignment
        self._most_bytes = largest - largest % unit - SLACK_BYTES
        #: The shapes of tensors that are too large, and that fusing has not removed.
        self._stored: set[Shape] = set()
        self._by_choice: cachetools.Cache[object, str | None] = cachetools.LRUCache(1024)

    def why_too_large(self, infos: Iterable[TensorInfo]) -> str | None:
        memory = self._memory
        for each in infos:
            if each.size <= min(_MOST_ELEMENTS, self._most_bytes // each.dtype.itemsize):
                continue
            if each.size > _MOST_ELEMENTS:
                return f"{each} has more than {_MOST_ELEMENTS:,} elements"
            return (
                f"{memory.device.name} allocates at most {memory.largest_arena:,} bytes "
                f"at once, too few for {each}"
            )
        return None

    def why_too_large_once_fused(self, info: WorkloadInfo) -> str | None:
        """For a layer that may yet be fused with the one that narrows its int32 sums to 8 bits."""
        infos = (*info.inputs, *info.outputs)
        return self.why_too_large(map(self._once_fused, infos)) and self.why_too_large(infos)

    def _once_fused(self, info: TensorInfo) -> TensorInfo:
        may_shrink = info.dtype is DataType.INT32 and not info.constant
        if may_shrink and example(info.shape) not in self._stored:
            return TensorInfo(info.shape, DataType.INT8)
        return info

    def note_stored_tensors(self, fused: Network) -> bool:
        """Remember the tensors that are still too large after fusing. True if any is new."""
        infos = (x.info for layer in fused.layers for x in (*layer.inputs, *layer.outputs))
        new = {example(each.shape) for each in infos if not self._memory.holds(each)} - self._stored
        self._stored |= new
        return bool(new)

    def why_choice_too_large(
        self,
        layer: Descriptor,
        info: WorkloadInfo,
        choice: Choice,
        weights: Constant | None,
        packs_on_host: bool,
    ) -> str | None:
        """For the packed weights, padded inputs and other buffers that a product's kernel adds.

        Winograd's form needs the `weights`. With `packs_on_host`, as in a plan, the steps that pack
        constant weights take none of the device's memory.
        """
        # The buffers of the kernel that is chosen get their guards when its workload is created.
        layer, info = example(layer), example(info)
        largest = max(each.nbytes for each in (*info.inputs, *info.outputs))
        if largest * _MOST_GROWTH <= self._memory.largest_arena:
            return None  # this spares most layers the millisecond that finding the buffers takes
        problem = problem_key(layer, info.inputs)
        key = (problem, choice.algorithm, choice.tile[1], packs_on_host, weights and weights.key)
        if key not in self._by_choice:
            forced = self._scheduler.with_choices({problem: choice})
            network = _scheduled(layer, info, forced, weights)
            self._by_choice[key] = self.why_too_large(_inner_tensors(network, packs_on_host))
        return self._by_choice[key]


def _scheduled(
    layer: Descriptor, info: WorkloadInfo, scheduler: Scheduler, constant: Constant | None
) -> Network:
    def schedule(inputs: Sequence[Tensor], _: object) -> Sequence[Tensor] | None:
        x, weights, *operands = inputs
        if constant:
            weights = x.network.share_constant(constant, weights.info)
        return scheduler.schedule_product(layer, [x, weights, *operands])

    network = expansion_network(layer, info, schedule)
    assert network is not None
    return network


def _inner_tensors(network: Network, packs_on_host: bool) -> list[TensorInfo]:
    own = {*network.inputs.values(), *network.outputs.values()}
    varying, found = {each for each in own if not each.info.constant}, []
    for part in network.layers:
        if not (packs_on_host and varying.isdisjoint(part.inputs)):
            varying.update(part.outputs)
            found += [each.info for each in (*part.inputs, *part.outputs) if each not in own]
    return found
