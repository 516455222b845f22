"""The values that a session keeps between runs."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from armpy.network import State
from armpy.network.random_state import RANDOM_STATE, fresh_random_state
from armpy.runtime.values import Value, detached, is_on_backend, to_array
from armpy.tensor import Shape


class States:
    """Each state that a run has updated. It stays with the backend that computed it."""

    def __init__(self, random_start: int | None = None) -> None:
        self._first_draws = fresh_random_state(random_start)
        self.clear()

    def clear(self) -> None:
        self.values: dict[str, Value] = {RANDOM_STATE: self._first_draws}
        #: The shapes that differ from those of the initial values.
        self.changed_shapes: dict[str, Shape] = {}

    def copy(self) -> States:
        twin = copy.copy(self)
        twin.values = {name: to_array(value) for name, value in self.values.items()}
        twin.changed_shapes = dict(self.changed_shapes)
        return twin

    def take_updates(
        self, states: Sequence[State], results: dict[str, Value]
    ) -> list[tuple[State, Value]]:
        """Take the states' next values out of a run's results, safe from being overwritten."""
        updates = []
        for state in states:
            if (value := results.pop(state.name, None)) is not None:
                is_computed = is_on_backend(value) and all(
                    value is not x for x in self.values.values()
                )
                updates.append((state, value if is_computed else detached(value)))
        return updates

    def keep(self, state: State, value: Value) -> None:
        self.values[state.name] = detached(value, self.values.get(state.name))
        if value.shape == state.initial.shape:
            self.changed_shapes.pop(state.name, None)
        else:
            self.changed_shapes[state.name] = value.shape
