"""A plan with memory and workloads."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.backend import IBackend, ITensorHandle, QueueDescriptor
from armpy.errors import reporting_memory
from armpy.network import Constant, Tensor
from armpy.optimizer import Plan, Stage
from armpy.runtime.inputs import DeviceInput
from armpy.tensor import Array, TensorInfo


class WeightCache:
    """Constants on their backends, shared by content for as long as some plan uses them."""

    def __init__(self) -> None:
        self._handles: weakref.WeakValueDictionary[tuple[str, bytes, TensorInfo], ITensorHandle]
        self._handles = weakref.WeakValueDictionary()

    def handle_for(self, tensor: Tensor, backend: IBackend) -> ITensorHandle:
        assert tensor.constant is not None
        key = (backend.id, tensor.constant.key, tensor.info)
        handle = self._handles.get(key)
        if handle is None:
            handle = backend.create_tensor_handle_factory().create_tensor_handle(tensor.info)
            handle.allocate()
            handle.copy_from(tensor.value)
            self._handles[key] = handle
        return handle


class LoadedStage:
    """One backend's part of a plan. `run` only starts the work; reading an output waits for it."""

    def __init__(self, stage: Stage, weights: WeightCache) -> None:
        backend, network, layout = stage.backend, stage.network, stage.memory
        handles: dict[Tensor, ITensorHandle] = {}
        if layout and (manager := backend.create_memory_manager()):
            arenas = [manager.create_arena(size) for size in layout.arenas]
            for tensor, (arena, offset) in layout.places.items():
                handles[tensor] = manager.create_view(arenas[arena], offset, tensor.info)

        def handle_for(tensor: Tensor) -> ITensorHandle:
            if tensor in handles:
                return handles[tensor]
            if tensor.constant:
                handle = weights.handle_for(tensor, backend)
            else:
                handle = backend.create_tensor_handle_factory().create_tensor_handle(tensor.info)
                handle.allocate()
            return handles.setdefault(tensor, handle)

        factory = backend.create_workload_factory()
        #: The layers that have a workload.
        self.layers = [each for each in network.layers if not (layout and layout.is_view(each))]
        self.workloads = [
            factory.create_workload(
                QueueDescriptor(
                    layer.descriptor, map(handle_for, layer.inputs), map(handle_for, layer.outputs)
                )
            )
            for layer in self.layers
        ]
        self.run = factory.create_sequence(self.workloads)
        self.inputs = [(name, handle_for(tensor)) for name, tensor in network.inputs.items()]
        self.outputs = [(name, handle_for(tensor)) for name, tensor in network.outputs.items()]


class LoadedNetwork:
    """Runs one plan. It checks no input and is not thread-safe: a Session sees to both."""

    @reporting_memory()
    def __init__(self, plan: Plan, weights: WeightCache | None = None) -> None:
        self.plan = plan
        weights = weights or WeightCache()
        self.stages = [LoadedStage(stage, weights) for stage in plan.stages]
        self._input_names = [(name, f"in:{name}") for name in plan.network.inputs]
        # The last stage's outputs are read only at the end, as they may go straight to `out`.
        self._steps = [(x, [] if x is self.stages[-1] else x.outputs) for x in self.stages]
        last_outputs = dict(self.stages[-1].outputs) if self.stages else {}
        # An array that the caller gave, or gets under another name too, is returned as a copy.
        taken = {passed for _, passed in self._input_names}
        #: Each output's name, source, handle in the last stage, and whether it needs that copy.
        self._results: list[tuple[str, str | Constant, ITensorHandle | None, bool]] = []
        for name, source in plan.results.items():
            handle = last_outputs.get(source) if isinstance(source, str) else None
            self._results.append((name, source, handle, source in taken))
            if isinstance(source, str):
                taken.add(source)

    def __repr__(self) -> str:
        return f"<LoadedNetwork of {self.plan}>"

    def settle(self) -> None:
        """Wait for what a failed run has started, and drop the errors that it has yet to report."""
        for stage in self.stages:
            for _, handle in stage.outputs:
                with contextlib.suppress(Exception):
                    handle.read()

    def run(
        self, inputs: Mapping[str, Any], out: Mapping[str, ITensorHandle] | None = None
    ) -> dict[str, Array]:
        """Compute the outputs. Those named in `out` are written there, and the rest are returned.

        Each input is a contiguous array or a DeviceInput, of exactly the planned shape and type.
        """
        values = {}
        for name, passed in self._input_names:  # quicker than a comprehension before Python 3.12
            values[passed] = inputs[name]
        for stage, passed_on in self._steps:
            for name, handle in stage.inputs:
                if type(value := values[name]) is DeviceInput:
                    value.handle.copy_to(handle)
                else:
                    handle.write(value)
            stage.run()
            for name, handle in passed_on:
                values[name] = handle.read()
        outputs = {}
        for name, source, held, shared in self._results:
            if held is not None:
                if not out or name not in out:
                    outputs[name] = held.read()
            elif isinstance(source, str):
                outputs[name] = np.asarray(values[source]).copy() if shared else values[source]
            else:
                outputs[name] = source.value.copy()
        if out:  # only after all the copies above, because an array in `out` may be an input too
            for name, _, held, _ in self._results:
                if name in out and held is not None:
                    held.copy_to(out[name])
                elif name in out:
                    out[name].write(outputs.pop(name))
        return outputs
