"""The plan of a network, and the steps that lead to it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import attrs

from armpy.backend import IBackend
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.backend.single_layer import fold_layer
from armpy.errors import InvalidLayerError, reporting_memory
from armpy.network import Constant, Network, Placement
from armpy.optimizer.assignment import Failures, assign_backends
from armpy.optimizer.memory import MemoryLayout, needed_bytes, plan_memory
from armpy.optimizer.partitioning import partition
from armpy.optimizer.passes.fusion import fuse
from armpy.optimizer.passes.order import simplify
from armpy.tensor import check_total_bytes

_log = logging.getLogger("armpy")


@attrs.frozen
class Stage:
    """Layers that run on one backend. Its inputs are copied in, and its outputs copied out."""

    backend: IBackend
    network: Network
    memory: MemoryLayout | None


@attrs.frozen(repr=False)
class Plan:
    """A network made ready for its backends by `optimize`. Pass it to `armpy.load` to run it.

    Attributes:
        network: The network that was planned, before any backend's rewrites.
        backends: The backends that could be used, in order of preference.
        stages: The runs of layers that share a backend, in the order in which they run.
        results: For each output, its name among the tensors that pass between stages, or its value
            if that is constant.
        placement: Where each layer runs. A layer that was folded, or fused into another, has no
            entry.
    """

    network: Network
    backends: list[IBackend]
    stages: list[Stage]
    results: dict[str, str | Constant]
    placement: list[Placement]

    def __repr__(self) -> str:
        route = " -> ".join(stage.backend.id for stage in self.stages) or "no backend"
        return f"<Plan of {len(self.placement)} layers on {route}>"

    def __reduce__(self) -> tuple[Any, ...]:
        options = {backend.id: backend.options for backend in self.backends}
        return optimize, (self.network, list(options), options)

    @property
    def arena_bytes(self) -> int:
        """The bytes planned for inputs, outputs and the tensors between layers, without weights."""
        return sum(sum(stage.memory.arenas) for stage in self.stages if stage.memory)


def optimize(
    network: Network, backends: BackendChoice = None, options: BackendOptions = None
) -> Plan:
    """Simplify a network, assign its layers to backends, fuse them and lay out their memory.

    `armpy.load` does this by itself. Call it to look at a plan before loading it.

    Args:
        network: The network, which is left as it is.
        backends: Ids or instances in order of preference, as for `armpy.load`.
        options: Each backend's options, by its id.

    Raises:
        InvalidLayerError: `network` is not a `Network`, or has no outputs.
        BackendError: A named backend is unknown or unavailable, or refuses an option.
        UnsupportedError: Some layers can run on none of the backends, or the tensors are too large.
        DeviceError: Memory runs out.

    Examples:
        >>> network = armpy.Network()
        >>> x = network.add_input("x", armpy.TensorInfo((4,)))
        >>> network.add_output("y", np.tanh(2 * x + 1))
        >>> plan = armpy.optimize(network, ["CpuRef"])
        >>> [(layer.kind, layer.backend) for layer in plan.placement]
        [('Elementwise', 'CpuRef')]
    """
    if not isinstance(network, Network):
        raise InvalidLayerError(
            f"optimize takes a Network, not {type(network).__name__}; armpy.load opens a model file"
        )
    plan = plan_network(network, choose_backends(backends, options), {})
    warn_of_fallbacks(plan)
    return plan


@reporting_memory()
def plan_network(network: Network, backends: Sequence[IBackend], failures: Failures) -> Plan:
    """Plan a network so that no layer goes to a backend on which it has failed."""
    if not network.outputs:
        raise InvalidLayerError("the network has no outputs; name them with add_output")
    chosen = {backend.id: backend for backend in backends}
    neutral = network.copy()
    check_total_bytes(needed_bytes(neutral), "the network's tensors")
    confirmed = False
    while not confirmed:
        working = neutral.copy(fold_layer)
        simplify(working)
        assign_backends(working, backends, failures)
        subgraphs, names = partition(working)
        for backend_id, subgraph in subgraphs:
            fuse(subgraph, chosen[backend_id])
        confirmed = all(chosen[backend_id].confirm_subgraph(each) for backend_id, each in subgraphs)

    stages, placement = [], {}
    for backend_id, subgraph in subgraphs:
        backend = chosen[backend_id]
        placement.update(dict.fromkeys(layer.placement for layer in subgraph.layers))
        backend.optimize_subgraph(subgraph)
        manager = backend.create_memory_manager()
        stages.append(Stage(backend, subgraph, plan_memory(subgraph, manager) if manager else None))
    results = {name: tensor.constant or names[tensor] for name, tensor in working.outputs.items()}
    return Plan(neutral, list(chosen.values()), stages, results, list(filter(None, placement)))


def warn_of_fallbacks(plan: Plan) -> None:
    if fallen := [each for each in plan.placement if each.reason]:
        kinds = dict.fromkeys(f"{each.kind} on {each.backend}" for each in fallen)
        _log.warning(
            "%d of %d layers fall back: %s (the first because %s)",
            len(fallen),
            len(plan.placement),
            ", ".join(kinds),
            fallen[0].reason,
        )
