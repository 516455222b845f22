"""Resource variables, which all subgraphs share and a session keeps between runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.tflite.call_graph import VariableName
from armpy.network import Network, Tensor

_UNASSIGNED = np.empty(0, np.float32)


class Resources:
    """Knows which tensor of the network holds each variable at this point. A handle is a number."""

    def __init__(self, network: Network, handles: Mapping[VariableName, int]) -> None:
        self._network, self._handles = network, handles
        self._values: dict[int, Tensor] = {}
        self._states: dict[int, Tensor] = {}

    def handle(self, container: bytes | None, name: bytes | None) -> int:
        return self._handles[container or b"", name or b""]

    def read(self, handle: int) -> Tensor:
        if handle not in self._values:
            raise ModelError("the variable is read before anything assigns it")
        return self._values[handle]

    def assign(self, handle: int, value: Tensor) -> None:
        self._values[handle] = value.stored()

    def values(self, handles: Iterable[int]) -> list[Tensor]:
        """These variables' values, to pass to a body or back. One that has none yet is empty."""
        return [
            self._values[each] if each in self._values else self._network.to_tensor(_UNASSIGNED)
            for each in handles
        ]

    def replace(self, handles: Iterable[int], values: Iterable[Tensor]) -> None:
        self._values.update(zip(handles, values, strict=True))

    def start_states(self) -> None:
        """Make the variables' present values those with which the first run starts."""
        for handle in sorted(self._values.keys() - self._states.keys()):
            state = self._network.add_state(_state_name(handle), self._values[handle].value)
            self._values[handle] = self._states[handle] = state

    def keep(self) -> None:
        """Hand the variables' final values, whatever their shapes, to the next run."""
        for handle, state in self._states.items():
            value = self._values[handle]
            if value.dtype is not state.dtype:
                raise UnsupportedError(f"a variable changes from {state.dtype} to {value.dtype}")
            self._network.outputs[_state_name(handle)] = value


def _state_name(handle: int) -> str:
    """A handle's number is the same in all of a file's subgraphs, so signatures share the state."""
    return f"resource {handle} (state)"
