"""A loaded model."""

from __future__ import annotations

import os
import pickle
import weakref
from typing import Any, Self

from armpy.backend import IBackend
from armpy.backend.registry import BackendChoice, BackendOptions, choose_backends
from armpy.errors import BackendError, LifecycleError, out_of_memory
from armpy.files import option_sources
from armpy.formats import Model, ModelSource, NetworkModel, TensorSpec, read_model
from armpy.formats.model import Request
from armpy.network import Placement
from armpy.optimizer import Plan
from armpy.runtime import forking, shared_engines
from armpy.runtime.call_queue import CallQueue, RunFuture
from armpy.runtime.engine import BackendSettings, Engine
from armpy.runtime.inputs import InputSignature, checked_inputs, named_inputs
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.outputs import named_outputs, output_handles
from armpy.runtime.plan_cache import PlanKey
from armpy.tensor import Array

_CLOSED = "the session is closed; load the model again"

#: Every session of this process, so that a forked child can refuse them all.
_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


class Session:
    """Runs a model on inputs of any shape that it admits. Make one with `armpy.load`.

    Its calls take effect in the order in which they were made, from any thread.
    """

    def __init__(self, model: Model, backends: list[IBackend], plan: Plan | None = None) -> None:
        self._attach(Engine(model, {each.id: each.options for each in backends}, backends))
        self._open(plan)

    def _attach(self, engine: Engine, token: bytes | None = None) -> None:
        """Set up all that needs no device. A copy stays so until it is used."""
        #: None once the session is closed. Nothing else here but `_latest` leads to weights.
        self._engine: Engine | None = engine
        self._token, self._settings = token or os.urandom(16), engine.settings
        self._option_files = option_sources(engine.settings.values())
        model = engine.model
        self._inputs, self._outputs = model.inputs, model.outputs
        self._saved_shapes = model.saved_shapes
        for spec in (*model.inputs.values(), *model.outputs.values()):
            _ = spec.dtype.numpy  # NumPy knows the name "bfloat16" only after this
        self._backends = engine.backends
        self._queue = CallQueue()
        self._state: dict[str, Array] = {}
        #: The keys of the engine's requests that this session has made. None until it is opened.
        self._requested: set[PlanKey] | None = None
        self._latest: LoadedNetwork | None = None
        #: Why the session can no longer run.
        self._refusal = ""
        #: Inputs like these go straight to the latest plan.
        self._repeated: InputSignature | None = None
        _sessions.add(self)

    def _disown(self, reason: str) -> None:
        """Refuse all runs, and touch no lock or device that is in use. Pickling still works."""
        if engine := self._engine:
            self._attach(Engine(engine.model, engine.settings), self._token)
        self._queue, self._refusal = CallQueue(), reason

    def _usable_engine(self) -> Engine:
        engine = self._engine
        if self._refusal or engine is None:
            raise LifecycleError(self._refusal)
        return engine

    def _open(self, plan: Plan | None = None) -> Engine:
        engine = self._usable_engine()
        if self._requested is None:
            with engine.lock:
                engine.open(plan)
                key, self._latest = engine.declared or (None, None)
                self._backends, self._requested = engine.backends, {key} if key else set()
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        if (engine := self._engine) is None:
            raise LifecycleError(_CLOSED)
        # The model is a pickle of its own, which a process that has the engine leaves unread.
        model = pickle.dumps(engine.model, pickle.HIGHEST_PROTOCOL)
        return self._unpickle, (self._token, model, self._settings)

    @classmethod
    def _unpickle(cls, token: bytes, model: bytes, settings: BackendSettings) -> Self:
        session = cls.__new__(cls)
        session._attach(shared_engines.engine_for(token, model, settings), token)
        return session

    def __copy__(self) -> Self:
        return self if self._refusal else self._queue.call(self._copy)

    def _copy(self) -> Self:
        engine, twin = self._usable_engine(), type(self).__new__(type(self))
        twin._attach(Engine(engine.model, engine.settings, engine.backends))
        twin._option_files = self._option_files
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
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        """The outputs as the model declares them. Their shapes are only hints."""
        return dict(self._outputs)

    @property
    def saved_shapes(self) -> list[dict[str, tuple[int, ...]]]:
        """The input shapes that a .armpy file was saved for; empty for any other model."""
        return [dict(shapes) for shapes in self._saved_shapes]

    @property
    def backends(self) -> list[IBackend]:
        """The backends that may run layers, in order of preference."""
        if not self._backends:
            self._queue.call(self._open)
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
        return self._queue.call(self._run, inputs, out)

    def _run(self, inputs: Any, out: Any) -> dict[str, Array]:
        engine = self._engine
        if engine is None or self._requested is None:
            engine = self._open()
        given = named_inputs(engine.model, inputs)
        with engine.lock:
            loaded = self._latest
            arrays = self._repeated.match(given) if self._repeated else None
            if loaded is None or arrays is None:
                arrays = checked_inputs(engine.model, given, self._backends)
                loaded = self._choose_plan(engine, arrays)
            states = loaded.plan.network.states
            for state in states:
                kept = self._state.get(state.name, state.initial)
                arrays[state.name] = kept if kept.shape == state.initial.shape else state.initial
            try:
                if out is None:
                    outputs = loaded.run(arrays)
                else:
                    out = named_outputs(engine.model, out)
                    outputs = loaded.run(arrays, output_handles(loaded.plan, out)) | dict(out)
                    outputs = {name: outputs[name] for name in loaded.plan.results}
            except BaseException as error:
                loaded.settle()
                if isinstance(error, MemoryError):
                    raise out_of_memory(error) from error
                raise
            for state in states:
                self._state[state.name] = outputs.pop(state.name, arrays[state.name])
            return outputs

    def _choose_plan(self, engine: Engine, arrays: dict[str, Array]) -> LoadedNetwork:
        plans = engine.open()
        self._repeated = None  # an interrupt must not leave it with another plan
        key, loaded = plans.for_arrays(arrays)
        self._latest = loaded
        self._repeated = None if plans.depends_on_values else InputSignature(arrays)
        assert self._requested is not None
        self._requested.add(key)
        if len(self._requested) > 2 * len(plans.history):
            self._requested.intersection_update(plans.history)
        return loaded

    def submit(self, inputs: Any = None, *, out: Any = None) -> RunFuture:
        """Queue a run, and return a future of its outputs. Leave the arrays alone until then."""
        given = dict(named_inputs(self._usable_engine().model, inputs))
        return self._queue.submit(lambda: self._run(given, out))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .armpy file of the latest 1,024 input shapes planned, or of a loaded file's."""
        from armpy.formats.saved import save_model  # cattrs is slow to import

        model, planned = self._queue.call(self._planned)
        save_model(model, planned, path, self._option_files)

    def _planned(self) -> tuple[Model, list[Request]]:
        engine = self._open()
        with engine.lock:
            own = self._requested or ()
            return engine.model, [key.request for key in engine.open().history if key in own]

    def reset_state(self) -> None:
        """Return the model's variables, such as an LSTM's, to their initial values."""
        self._queue.call(self._state.clear)

    def close(self) -> None:
        """Finish the submitted runs, and free the model, the plans and their device memory."""
        self._queue.drain()
        self._queue.call(self._release)

    def _release(self) -> None:
        self._refusal = self._refusal or _CLOSED
        if self._engine:
            shared_engines.forget(self._engine)
        self._engine = self._latest = self._requested = None
        self._state.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@forking.in_every_child
def _disown_inherited_sessions() -> None:
    for session in list(_sessions):
        forking.never_free(dict(vars(session)))
        session._disown(forking.FORKED)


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
