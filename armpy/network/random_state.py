"""The state that makes a model's random operators give new values in each run.

It holds two counters, and every draw adds 1 to both. The first starts at 0, and serves operators
that have a seed. The second starts where the session chooses, and serves the others. Values depend
on nothing else, so a run that is repeated from the same state draws the same.
"""

from __future__ import annotations

import os

import numpy as np

from armpy.network.graph import Network, Tensor
from armpy.tensor import Array

RANDOM_STATE = "(random state)"


def fresh_random_state(start: int | None = None) -> Array:
    """The state with which a new session starts."""
    return np.array([0, int.from_bytes(os.urandom(8)) if start is None else start], np.uint64)


def with_own_draws(state: Array) -> Array:
    """The state for a copy of a session. Only the operators that have a seed draw the same."""
    return np.array([state[0], fresh_random_state()[1]], np.uint64)


def random_state(network: Network) -> Tensor:
    """The state after the draws that the network has so far."""
    if RANDOM_STATE not in network.outputs:
        set_random_state(network, network.add_state(RANDOM_STATE, np.zeros(2, np.uint64)))
    return network.outputs[RANDOM_STATE]


def set_random_state(network: Network, state: Tensor) -> None:
    network.outputs[RANDOM_STATE] = state


def next_draw(network: Network, is_seeded: bool) -> Tensor:
    """A number that no other draw has, as the input of a random layer."""
    state = random_state(network)
    set_random_state(network, state + 1)
    return state[0 if is_seeded else 1]
