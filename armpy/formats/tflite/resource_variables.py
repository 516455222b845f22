"""Resource variables, which all subgraphs share and a session keeps between runs."""

from __future__ import annotations

from armpy.errors import ModelError, UnsupportedError
from armpy.network import Network, Tensor


class Resources:
    """Knows which tensor of the network holds each variable at this point. A handle is a number."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._handles: dict[tuple[bytes, bytes], int] = {}
        self._values: dict[int, Tensor] = {}
        self._states: dict[int, Tensor] = {}

    def handle(self, container: bytes | None, name: bytes | None) -> int:
        return self._handles.setdefault((container or b"", name or b""), len(self._handles))

    def read(self, handle: int) -> Tensor:
        if handle not in self._values:
            raise ModelError("the variable is read before anything assigns it")
        return self._values[handle]

    def assign(self, handle: int, value: Tensor) -> None:
        self._values[handle] = value.stored()

    def start_states(self) -> None:
        """Make the variables' present values those with which the first run starts."""
        for handle in sorted(self._values.keys() - self._states.keys()):
            state = self._network.add_state(_state_name(handle), self._values[handle].value)
            self._values[handle] = self._states[handle] = state

    def keep(self) -> None:
        """Hand the variables' final values to the next run."""
        for handle, state in self._states.items():
            value = self._values[handle]
            if (value.shape, value.dtype) != (state.shape, state.dtype):
                raise UnsupportedError(f"a variable changes from {state.info} to {value.info}")
            self._network.add_output(_state_name(handle), value)


def _state_name(handle: int) -> str:
    return f"resource {handle} (state)"
