"""Makes and keeps one loaded network for each combination of input shapes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

import attrs
import numpy as np
from cachetools import LRUCache

from armpy.backend import IBackend, WorkloadError, WorkloadInfo
from armpy.errors import UnsupportedError
from armpy.formats import Model
from armpy.formats.model import DECIDING_INPUT_SIZE, Request
from armpy.network import NotConstantError, Tensor
from armpy.optimizer import Plan
from armpy.optimizer.assignment import Failures
from armpy.optimizer.plan import plan_network, warn_of_fallbacks
from armpy.runtime.loaded_network import LoadedNetwork, WeightCache
from armpy.tensor import Array

_KEPT_PLANS, _KEPT_REQUESTS = 8, 1024


def _shapes_and_values(request: Request) -> Hashable:
    values = ((name, array.tobytes()) for name, array in request.values.items())
    return frozenset(request.shapes.items()), frozenset(values)


@attrs.frozen(cache_hash=True)
class PlanKey:
    """What a plan was made for. Keys are equal if their requests' shapes and values are."""

    request: Request = attrs.field(eq=_shapes_and_values)


KeyedPlan = tuple[PlanKey, LoadedNetwork]


class PlanCache:
    """The most recently used plans of one model. They share their weights."""

    def __init__(self, model: Model, backends: list[IBackend]) -> None:
        self._model, self._backends = model, backends
        self._weights = WeightCache()
        self._loaded: LRUCache[PlanKey, LoadedNetwork] = LRUCache(_KEPT_PLANS)
        #: The keys of far more plans than are kept. It iterates in the order of planning.
        self.history: LRUCache[PlanKey, None] = LRUCache(_KEPT_REQUESTS)
        #: The inputs whose values the model needs in order to know a shape or choose a branch.
        self._deciding: set[str] = set()

    @property
    def depends_on_values(self) -> bool:
        """Whether some input's values, and not its shape alone, choose the plan."""
        return bool(self._deciding)

    def for_arrays(self, arrays: Mapping[str, Array]) -> KeyedPlan:
        """The plan for these inputs, which is made and loaded unless it is kept."""
        shapes = {name: array.shape for name, array in arrays.items()}
        while True:
            values = {
                name: np.array(arrays[name])
                for name in self._deciding
                if name in arrays and math.prod(shapes[name]) <= DECIDING_INPUT_SIZE
            }
            request = Request(shapes, values)
            key = PlanKey(request)
            if loaded := self._loaded.get(key):
                self.history[key] = None  # the key of a plan that is in use must not age out
                return key, loaded
            try:
                return self._plan(request)
            except NotConstantError as error:
                self._deciding |= self._deciding_inputs(error, arrays)

    def for_declared_shapes(self) -> KeyedPlan | None:
        """The plan for a model that has no free sizes and needs no values, made ahead of a run."""
        declared = {name: spec.static_shape for name, spec in self._model.inputs.items()}
        shapes = {name: shape for name, shape in declared.items() if shape is not None}
        if len(shapes) < len(declared):
            return None
        try:
            return self._plan(Request(shapes, {}))
        except NotConstantError as error:
            self._deciding |= self._deciding_inputs(error, shapes)
            return None

    def adopt(self, plan: Plan) -> KeyedPlan:
        """Load and keep a plan that the caller made with `optimize`."""
        shapes = {name: plan.network.inputs[name].shape for name in self._model.inputs}
        loaded = self._load(plan)
        if loaded.plan is not plan:  # `optimize` has warned of the caller's own
            warn_of_fallbacks(loaded.plan)
        return self._keep(Request(shapes, {}), loaded)

    def _plan(self, request: Request) -> KeyedPlan:
        network = self._model.network_for(request)
        loaded = self._load(plan_network(network, self._backends, {}))
        warn_of_fallbacks(loaded.plan)
        return self._keep(request, loaded)

    def _keep(self, request: Request, loaded: LoadedNetwork) -> KeyedPlan:
        key = PlanKey(request)
        self.history.pop(key, None)
        self._loaded[key], self.history[key] = loaded, None
        return key, loaded

    def _load(self, plan: Plan) -> LoadedNetwork:
        """Load a plan. Where workloads fail, plan again with their layers on the next backend."""
        failures: dict[tuple[str, str], str] = {}
        while True:
            try:
                return LoadedNetwork(plan, self._weights)
            except WorkloadError as error:
                failed = _failed_layers(plan, error)
                if not error.retry and failed.keys() <= failures.keys():
                    raise
                failures |= failed
                try:
                    plan = plan_network(plan.network, plan.backends, failures)
                except UnsupportedError as refusal:
                    raise WorkloadError(str(refusal)) from error

    def _deciding_inputs(self, error: NotConstantError, given: Mapping[str, object]) -> set[str]:
        """The inputs whose values would make the wanted tensor a constant."""
        network = error.tensor.network
        needed: set[Tensor] = {error.tensor}
        for layer in reversed(network.layers):
            if not needed.isdisjoint(layer.outputs):
                needed.update(layer.inputs)
        sources = {name: tensor for name, tensor in network.inputs.items() if tensor in needed}
        data = [n for n, x in sources.items() if n not in given or x.size > DECIDING_INPUT_SIZE]
        if data or not sources:
            where = "".join(f"{note}: " for note in getattr(error, "__notes__", ()))
            origin = f" from {', '.join(map(repr, data))}" if data else ""
            raise UnsupportedError(f"{where}{error}{origin}") from None
        return set(sources)


def _failed_layers(plan: Plan, error: WorkloadError) -> Failures:
    return {
        (layer.placement.backend, layer.placement.name): reason
        for descriptor, info, reason in error.reasons
        for stage in plan.stages
        for layer in stage.network.layers
        if layer.placement and layer.descriptor is descriptor and WorkloadInfo.of(layer) == info
    }
