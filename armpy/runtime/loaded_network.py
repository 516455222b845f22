"""A plan with memory and workloads."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.backend import IBackend, ITensorHandle, QueueDescriptor
from armpy.errors import reporting_memory
from armpy.network import Tensor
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
    """Runs one plan. It checks nothing and serves one thread: a Session does both."""

    @reporting_memory()
    def __init__(self, plan: Plan, weights: WeightCache | None = None) -> None:
        self.plan = plan
        weights = weights or WeightCache()
        self.stages = [LoadedStage(stage, weights) for stage in plan.stages]
        self._input_names = [(name, f"in:{name}") for name in plan.network.inputs]
        # An array that the caller gave, or gets under another name too, is returned as a copy.
        taken = {passed for _, passed in self._input_names}
        self._results = []
        for name, source in plan.results.items():
            self._results.append((name, source, source in taken))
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

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Compute the outputs from contiguous arrays of exactly the planned shapes and types."""
        arrays = {}
        for name, passed in self._input_names:  # quicker than a comprehension before Python 3.12
            arrays[passed] = inputs[name]
        for stage in self.stages:
            for name, handle in stage.inputs:
                handle.write(arrays[name])
            stage.run()
            for name, handle in stage.outputs:
                arrays[name] = handle.read()
        outputs = {}
        for name, source, shared in self._results:
            if isinstance(source, str):
                outputs[name] = arrays[source].copy() if shared else arrays[source]
            else:
                outputs[name] = source.value.copy()
        return outputs

    def run_into(
        self, inputs: Mapping[str, Any], out: Mapping[str, ITensorHandle]
    ) -> dict[str, Any]:
        """Like `run`, but takes DeviceInputs too, and leaves the outputs in `out` there alone."""
        values = {passed: inputs[name] for name, passed in self._input_names}
        held: dict[str, ITensorHandle] = {}
        for stage in self.stages:
            values |= {name: handle.read() for name, handle in held.items()}
            for name, handle in stage.inputs:
                if isinstance(values[name], DeviceInput):
                    values[name].handle.copy_to(handle)
                else:
                    handle.write(values[name])
            stage.run()
            held = dict(stage.outputs)
        # All that the host holds is copied first, because an array in `out` may be an input too.
        outputs = {}
        for name, source in self.plan.results.items():
            if not isinstance(source, str):
                outputs[name] = source.value.copy()
            elif source not in held:
                outputs[name] = np.asarray(values[source]).copy()
            elif name not in out:
                outputs[name] = held[source].read()
        for name, source in self.plan.results.items():
            if name in out and name in outputs:
                out[name].write(outputs.pop(name))
            elif name in out:
                held[str(source)].copy_to(out[name])
        return outputs
