"""Limits how many subgraphs go into one network, because nested loops multiply their steps."""

from weakref import WeakKeyDictionary

from armpy.errors import UnsupportedError
from armpy.network import Network

MAX_CALL_DEPTH = 32
_MAX_BODIES, _MAX_LAYERS = 100_000, 500_000
_bodies: WeakKeyDictionary[Network, int] = WeakKeyDictionary()


def count_body(network: Network) -> None:
    """Call this before adding a loop's step, or another subgraph, to the network."""
    _bodies[network] = _bodies.get(network, 0) + 1
    if _bodies[network] > _MAX_BODIES or len(network.layers) > _MAX_LAYERS:
        raise UnsupportedError(
            f"loops are unrolled, to at most {_MAX_BODIES} steps and {_MAX_LAYERS} layers in all"
        )
