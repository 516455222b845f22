"""The passes that help every backend, in the order in which they run."""

from __future__ import annotations

from armpy.network import Network, rewrite
from armpy.optimizer.reshapes import merge_reshapes


def simplify(network: Network) -> None:
    for rule in (merge_reshapes,):
        rewrite(network, rule)
