"""A plan's weights in the host's memory, which other threads fill while the plan loads.

Loading is mostly compiling, which takes one core and never looks at the weights.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

from armpy.backend import IBackend, ITensorHandle
from armpy.backend.plan_caching import CachesPlans
from armpy.formats.common.threads import MOST_THREADS, call_in_threads
from armpy.network import Tensor
from armpy.optimizer import Plan
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.plan_cache.pickling import constants_in
from armpy.runtime.stages import WeightCache
from armpy.runtime.stages.weights import RETAINED_BYTES
from armpy.tensor import Array


class HostWeight(NamedTuple):
    """Whoever holds this keeps `memory` alive, even a thread that Ctrl-C has left behind."""

    key: bytes
    tensor: Tensor
    backend: IBackend
    handle: ITensorHandle
    memory: Array

    def pack(self) -> None:
        assert self.tensor.constant is not None
        values = self.tensor.constant.computed(RETAINED_BYTES)
        self.memory.view(self.tensor.dtype.numpy).reshape(self.tensor.shape)[...] = values


def allocate_weights(plan: Plan, placed: Sequence[HostWeight] = ()) -> list[HostWeight] | None:
    """Room for every other weight, or None if the host cannot reach some backend's memory."""
    weights: list[HostWeight] = []
    for backend in plan.backends:
        stages = [stage for stage in plan.stages if stage.backend is backend]
        tensors = {(key.key, x.info): x for stage in stages for key, x in constants_in(stage)}
        for each in placed:
            if each.backend is backend:
                tensors.pop((each.key, each.tensor.info), None)
        if tensors:
            found = cast(CachesPlans, backend).allocate_on_host([info for _, info in tensors])
            if found is None:
                return None
            pairs = zip(tensors.items(), found, strict=True)
            weights += (HostWeight(key, x, backend, *room) for ((key, _), x), room in pairs)
    return weights


def load_while_filling(
    load: Callable[[], LoadedNetwork],
    weights: Sequence[HostWeight],
    cache: WeightCache,
    jobs: Sequence[Callable[[], object]],
    threads: int = MOST_THREADS,
) -> LoadedNetwork:
    """Call `load`, which finds the weights in `cache`, while other threads do the jobs."""
    loaded = []
    try:
        for each in weights:
            cache.add(each.tensor, each.backend, each.handle)
        call_in_threads(jobs, lambda: loaded.append(load()), threads)
    except BaseException:
        cache.clear()  # no other plan may get weights that are half filled
        raise
    return loaded[0]
