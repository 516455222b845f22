"""Lets a backend run a small network by itself, to check its kernels or to time them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from armpy.backend import IBackend
from armpy.network import Network
from armpy.optimizer import Stage
from armpy.optimizer.memory import plan_memory
from armpy.runtime.stages import WeightCache, load_stage
from armpy.tensor import Array

#: A number that every type can hold, and that is unlikely to be a right answer.
_FILLER = 85


class LoadedSubgraph:
    """A network on one backend, exactly as it stands: nothing is optimised, and nothing falls back.

    With `share_memory`, tensors share arenas as they do in a session, so a run may overwrite its
    inputs. Otherwise each tensor has memory of its own.
    """

    def __init__(self, network: Network, backend: IBackend, *, share_memory: bool = False) -> None:
        manager = backend.create_memory_manager() if share_memory else None
        layout = plan_memory(network, manager) if manager else None
        self._stage = load_stage(Stage(backend, network, layout), WeightCache())

    def write_inputs(self, inputs: Mapping[str, Array]) -> None:
        for name, handle in self._stage.inputs:
            handle.write(inputs[name])

    def start(self) -> None:
        """Start one run. A backend may return before it has finished."""
        self._stage.run()

    def read_outputs(self) -> dict[str, Array]:
        """Wait for the runs that have been started, and give the last one's results."""
        return {name: handle.read() for name, handle in self._stage.outputs}

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Run once and wait. An output that the backend fails to write comes back as filler."""
        # Fresh memory may still hold the right answer of an earlier subgraph.
        for _, handle in self._stage.outputs:
            handle.write(np.full(handle.info.shape, _FILLER).astype(handle.info.dtype.numpy))
        self.write_inputs(inputs)
        self.start()
        return self.read_outputs()
