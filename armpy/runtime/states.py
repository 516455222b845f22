"""The values that a session keeps between runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from armpy.network import State
from armpy.network.random_state import RANDOM_STATE, fresh_random_state, with_own_draws
from armpy.runtime.values import DeviceValue, Value, detached, is_on_backend, to_array
from armpy.tensor import Shape


class Update(NamedTuple):
    """The next attributes of a `States`."""

    values: dict[str, Value]
    changed_shapes: dict[str, Shape]


class States:
    """Each state that a run has updated. It stays with the backend that computed it.

    New values go into other memory than the present ones, so a run updates all of them or none.
    Only a decoder's caches are updated in place, beyond the rows that count.
    """

    def __init__(self, random_start: int | None = None) -> None:
        self._first_draws = fresh_random_state(random_start)
        self.clear()

    def clear(self) -> None:
        self.values: dict[str, Value] = {RANDOM_STATE: self._first_draws}
        #: The shapes that differ from those of the initial values.
        self.changed_shapes: dict[str, Shape] = {}
        #: Earlier values, whose memory the next ones reuse.
        self._spares: dict[str, Value] = {}

    def copy(self) -> States:
        """The same values, except that random operators without a seed draw others."""
        twin = States()
        twin.values = {name: to_array(value) for name, value in self.values.items()}
        twin.values[RANDOM_STATE] = with_own_draws(to_array(self.values[RANDOM_STATE]))
        twin.changed_shapes = dict(self.changed_shapes)
        return twin

    def assign(self, name: str, value: Value) -> None:
        """Replace a state's value between runs. It is for a state whose sizes are free."""
        self.values[name], self.changed_shapes[name] = value, value.shape

    def take_update(self, states: Sequence[State], results: dict[str, Value]) -> Update:
        """Take the states' next values out of a run's results. Only `keep` puts them in force."""
        values, changed_shapes = dict(self.values), dict(self.changed_shapes)
        for state in states:
            value = results.pop(name := state.name, None)
            if value is None or value is values.get(name):
                continue
            values[name] = (
                value if _is_cache(value) else detached(value, self._spares.pop(name, None))
            )
            if value.shape == state.initial.shape:
                changed_shapes.pop(name, None)
            else:
                changed_shapes[name] = value.shape
        return Update(values, changed_shapes)

    def keep(self, update: Update) -> None:
        earlier = self.values
        self.values, self.changed_shapes = update
        for name, value in earlier.items():
            if value is not self.values[name] and is_on_backend(value) and not _is_cache(value):
                self._spares[name] = value


def _is_cache(value: Value) -> bool:
    return isinstance(value, DeviceValue) and value.is_cache
