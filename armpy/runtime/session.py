"""A loaded model."""

from __future__ import annotations

import os
import pickle
import threading
from typing import Any, Self

from armpy.backend import IBackend
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.errors import BackendError, LifecycleError, out_of_memory
from armpy.formats import Model, ModelSource, NetworkModel, TensorSpec, read_model
from armpy.network import Placement
from armpy.optimizer import Plan
from armpy.runtime import processes
from armpy.runtime.inputs import DeviceInput, InputSignature, checked_inputs, named_inputs
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.outputs import named_outputs, output_handles
from armpy.runtime.planning import PlanCache
from armpy.runtime.submitting import RunFuture, RunQueue
from armpy.tensor import Array


class Session:
    """Runs a model on inputs of any shape that it admits. Make one with `armpy.load`."""

    def __init__(self, model: Model, backends: list[IBackend], plan: Plan | None = None) -> None:
        self._describe(model, {each.id: each.options for each in backends}, os.urandom(16))
        self._backends = backends
        self._open(plan)

    def _describe(self, model: Model, settings: processes.BackendSettings, token: bytes) -> None:
        """Set up all that needs no device. An unpickled session stays so until it is used."""
        self._model, self._settings, self._token = model, settings, token
        self._backends = []
        self._lock, self._queue = threading.Lock(), RunQueue()
        self._state: dict[str, Array] = {}
        self._plans: PlanCache | None = None
        self._latest: LoadedNetwork | None = None
        #: Why the session can no longer run.
        self._refusal = ""
        #: Inputs like these go straight to the latest plan.
        self._repeated: InputSignature | None = None
        processes.sessions.add(self)

    def _open(self, plan: Plan | None = None) -> PlanCache:
        """The plans, which the first call makes. The caller holds the lock."""
        if self._refusal:
            raise LifecycleError(self._refusal)
        if self._plans is None:
            self._backends = self._backends or choose_backends(list(self._settings), self._settings)
            plans = PlanCache(self._model, self._backends)
            self._latest = plans.adopt(plan) if plan else plans.for_declared_shapes()
            self._plans = plans
        return self._plans

    def __reduce__(self) -> tuple[Any, ...]:
        # The model is a pickle of its own, which a process that has the session leaves unread.
        model = pickle.dumps(self._model, pickle.HIGHEST_PROTOCOL)
        return processes.restore, (type(self), self._token, model, self._settings)

    def __copy__(self) -> Self:
        """Without this, copies would go through `__reduce__`, and all be one session."""
        twin = type(self).__new__(type(self))
        twin._describe(self._model, self._settings, os.urandom(16))
        with self._lock:
            twin._backends, twin._refusal = self._backends, self._refusal
            twin._state = dict(self._state)  # a run replaces these arrays, and changes none
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {spec}" for name, spec in specs.items())
            for specs in (self.inputs, self.outputs)
        )
        closed = ", closed" if self._refusal else ""
        return f"<Session ({inputs}) -> ({outputs}) on {', '.join(self._settings)}{closed}>"

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return dict(self._model.inputs)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        """The outputs as the model declares them. Their shapes are only hints."""
        return dict(self._model.outputs)

    @property
    def saved_shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """The input shapes that a .armpy file was saved for; empty for any other model."""
        return [dict(shapes) for shapes in self._model.saved_shapes]

    @property
    def backends(self) -> list[IBackend]:
        """The backends that may run layers, in order of preference."""
        if not self._backends:
            with self._lock:
                self._open()
        return list(self._backends)

    @property
    def placement(self) -> list[Placement]:
        """Where each layer of the latest plan runs; empty until a model with free sizes has run."""
        latest = self._latest  # read once, because another thread may close the session
        return list(latest.plan.placement) if latest else []

    def run(self, inputs: Any = None, *, out: Any = None) -> dict[str, Array]:
        """Run on a dict of arrays by name, or on one array if the model has one input.

        `out` holds arrays to write some or all outputs into, likewise. They are returned too.
        """
        given = named_inputs(self._model, inputs)
        with self._lock:
            plans = self._plans or self._open()
            loaded = self._latest
            arrays = self._repeated.match(given) if self._repeated else None
            on_device = False
            if loaded is None or arrays is None:
                arrays = checked_inputs(self._model, given, self._backends)
                on_device = any(isinstance(each, DeviceInput) for each in arrays.values())
                self._repeated = None  # an interrupt must not leave it with another plan
                self._latest = loaded = plans.for_arrays(arrays)
                self._repeated = None if plans.depends_on_values else InputSignature(arrays)
            states = loaded.plan.network.states
            for state in states:
                kept = self._state.get(state.name, state.initial)
                arrays[state.name] = kept if kept.shape == state.initial.shape else state.initial
            try:
                if out is None and not on_device:
                    outputs = loaded.run(arrays)
                else:
                    out = {} if out is None else named_outputs(self._model, out)
                    outputs = loaded.run_into(arrays, output_handles(loaded.plan, out)) | dict(out)
                    outputs = {name: outputs[name] for name in loaded.plan.results}
            except BaseException as error:
                loaded.settle()
                if isinstance(error, MemoryError):
                    raise out_of_memory(error) from error
                raise
            for state in states:
                self._state[state.name] = outputs.pop(state.name, arrays[state.name])
            return outputs

    def submit(self, inputs: Any = None, *, out: Any = None) -> RunFuture:
        """Queue a run, and return a future of its outputs. Leave the arrays alone until then."""
        if self._refusal:
            raise LifecycleError(self._refusal)
        given = dict(named_inputs(self._model, inputs))
        return self._queue.submit(lambda: self.run(given, out=out))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .armpy file that holds the networks of the latest 1,024 input shapes planned."""
        from armpy.formats.saved import save_model  # cattrs is slow to import

        with self._lock:
            requests = list(self._open().requests.values())
        if not requests:
            raise LifecycleError(
                "there is no network to save yet, because it depends on the inputs; "
                "run the session once on each shape first"
            )
        save_model(self._model, requests, path)

    def reset_state(self) -> None:
        """Return the model's variables, such as an LSTM's, to their initial values."""
        with self._lock:
            self._state.clear()

    def close(self) -> None:
        """Finish the submitted runs, and free the plans and their device memory."""
        self._queue.drain()
        with self._lock:
            self._refusal = self._refusal or "the session is closed; load the model again"
            self._plans = self._latest = None
            self._state.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def load(
    model: ModelSource | Plan, backends: BackendChoice = None, options: BackendOptions = None
) -> Session:
    """Load an ONNX, TFLite or .armpy model from a path or from bytes, or a Network or a Plan.

    `backends` is an order of preference, and nothing outside it runs a layer. Without it, every
    available backend is used, fastest first. `options` holds each backend's options by its id.
    """
    if not isinstance(model, Plan):
        return Session(read_model(model), choose_backends(backends, options))
    if backends is not None or options is not None:
        raise BackendError("a plan has its backends already; pass them to armpy.optimize")
    return Session(NetworkModel(model.network), model.backends, model)
