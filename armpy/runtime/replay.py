"""Repeats a run without deciding anything again.

A run finds a plan, sizes its stages, and looks up where each value goes. For a tiny model that
takes longer than the work. If all the stages' inputs and outputs lie in the host's memory, the run
can afterwards be written down as a flat list of copies, calls and checks. The list serves the next
runs for as long as their inputs have the same shapes and their data takes the same branches.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from armpy.runtime.states import States
from armpy.tensor import Array


class UnrepeatableError(Exception):
    """Some part of a run cannot be written down."""


class Given:
    """An input or a state, which each run brings anew. It is first copied to all its `places`."""

    def __init__(self, example: Array) -> None:
        self.shape, self.dtype = example.shape, example.dtype
        self.places: list[Array] = []


#: An array here is memory that holds the value by the time at which it is read.
Source = Array | Given


class Recording:
    """What a run has done, in order. A step that gives True has found that this run differs."""

    def __init__(self) -> None:
        self.steps: list[Callable[[], object]] = []

    def copy(self, source: Source, place: Array) -> None:
        """Fill memory that no earlier step uses."""
        if source.shape != place.shape:
            raise UnrepeatableError
        if isinstance(source, Given):
            source.places.append(place)
        elif place.size:
            self.steps.append(functools.partial(place.__setitem__, ..., source))

    def array(self, source: Source) -> Array:
        """Memory from which later steps can read the value."""
        if isinstance(source, Given):
            source.places.append(place := np.empty(source.shape, source.dtype))
            return place
        return source


class Replay:
    """A recorded run. It holds only until the plans that it went through are run in another way.

    Args:
        inputs: The run's checked inputs.
        initial: The initial value of each state.
        record: Adds the run's steps, given its inputs and states. It returns the outputs and the
            states' next values.

    Raises:
        UnrepeatableError: The run cannot be recorded.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        initial: Mapping[str, Array],
        record: Callable[[Recording, Mapping[str, Source]], dict[str, Source]],
    ) -> None:
        values = {**initial, **inputs}
        # A Boolean array always needs checking, because its bytes may be other than 0 and 1.
        if any(type(x) is not np.ndarray or x.dtype.kind == "b" for x in inputs.values()):
            raise UnrepeatableError
        given, recording = {name: Given(x) for name, x in values.items()}, Recording()
        results = record(recording, given)
        updated = {name: results.pop(name) for name in initial if name in results}
        if any(x.shape != initial[name].shape for name, x in updated.items()):
            raise UnrepeatableError
        self._updates = [
            (name, recording.array(x)) for name, x in updated.items() if x is not given[name]
        ]
        self._outputs = [(name, recording.array(x)) for name, x in results.items()]
        self._inputs = [(k, x.shape, x.dtype, x.places) for k, x in given.items() if k in inputs]
        self._states = [(name, x, given[name].places) for name, x in initial.items()]
        self._steps = recording.steps

    def run(self, inputs: Mapping[str, Any], states: States) -> dict[str, Array] | None:
        """Give new arrays and update the states, or give None if this run is not like the first."""
        if len(inputs) != len(self._inputs) or states.changed_shapes:
            return None
        for name, shape, dtype, places in self._inputs:
            array = inputs.get(name)
            if type(array) is not np.ndarray or array.shape != shape or array.dtype != dtype:
                return None
            for place in places:
                place[...] = array
        for name, initial, places in self._states:
            for place in places:
                place[...] = states.values.get(name, initial)
        for step in self._steps:
            if step():
                return None
        outputs = {}
        for name, array in self._outputs:  # quicker than a comprehension before Python 3.12
            outputs[name] = array.copy()
        if self._updates:
            states.values.update({name: array.copy() for name, array in self._updates})
        return outputs
