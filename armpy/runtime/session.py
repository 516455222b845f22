"""A loaded model."""

from __future__ import annotations

import threading
from typing import Any, Self

from armpy.backend import IBackend
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.errors import BackendError, LifecycleError
from armpy.formats import Model, ModelSource, NetworkModel, TensorSpec, read_model
from armpy.network import Placement
from armpy.optimizer import Plan
from armpy.runtime.inputs import InputSignature, checked_inputs, named_inputs
from armpy.runtime.planning import PlanCache
from armpy.tensor import Array


class Session:
    """Runs a model on inputs of any shape that it admits. Make one with `armpy.load`."""

    def __init__(self, model: Model, backends: list[IBackend], plan: Plan | None = None) -> None:
        self._model, self._backends = model, backends
        self._lock = threading.Lock()
        self._state: dict[str, Array] = {}
        plans = PlanCache(model, backends)
        self._latest = plans.adopt(plan) if plan else plans.for_declared_shapes()
        self._plans: PlanCache | None = plans
        #: Inputs like these go straight to the latest plan.
        self._repeated: InputSignature | None = None

    def __repr__(self) -> str:
        ids = ", ".join(backend.id for backend in self._backends)
        return f"<Session {list(self.inputs)} -> {list(self.outputs)} on {ids}>"

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return dict(self._model.inputs)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        """The outputs as the model declares them. Their shapes are only hints."""
        return dict(self._model.outputs)

    @property
    def backends(self) -> list[IBackend]:
        """The backends that may run layers, in order of preference."""
        return list(self._backends)

    @property
    def placement(self) -> list[Placement]:
        """Where each layer of the latest plan runs; empty until a model with free sizes has run."""
        return list(self._latest.plan.placement) if self._latest else []

    def run(self, inputs: Any = None) -> dict[str, Array]:
        """Run on a dict of arrays by name, or on one array if the model has one input."""
        given = named_inputs(self._model, inputs)
        with self._lock:
            if self._plans is None:
                raise LifecycleError("the session is closed; load the model again")
            loaded = self._latest
            arrays = self._repeated.match(given) if self._repeated else None
            if loaded is None or arrays is None:
                arrays = checked_inputs(self._model, given)
                self._latest = loaded = self._plans.for_arrays(arrays)
                self._repeated = None if self._plans.depends_on_values else InputSignature(arrays)
            states = loaded.plan.network.states
            for state in states:
                kept = self._state.get(state.name, state.initial)
                arrays[state.name] = kept if kept.shape == state.initial.shape else state.initial
            outputs = loaded.run(arrays)
            for state in states:
                self._state[state.name] = outputs.pop(state.name, arrays[state.name])
            return outputs

    def reset_state(self) -> None:
        """Return the model's variables, such as an LSTM's, to their initial values."""
        with self._lock:
            self._state.clear()

    def close(self) -> None:
        """Free the plans and their device memory."""
        with self._lock:
            self._plans = self._latest = None
            self._state.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(
    model: ModelSource | Plan, backends: BackendChoice = None, options: BackendOptions = None
) -> Session:
    """Load an ONNX or TFLite model from a path or from bytes, or a Network, or a Plan.

    `backends` is an order of preference, and nothing outside it runs a layer. Without it, every
    available backend is used, fastest first. `options` holds each backend's options by its id.
    """
    if not isinstance(model, Plan):
        return Session(read_model(model), choose_backends(backends, options))
    if backends is not None or options is not None:
        raise BackendError("a plan has its backends already; pass them to armpy.optimize")
    return Session(NetworkModel(model.network), model.backends, model)
