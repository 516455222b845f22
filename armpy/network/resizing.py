"""Turns a network with free sizes into one with plain integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from armpy.network.graph import Network
from armpy.sizes import Size, evaluator, sizes_in, substituted


def sizes_of(network: Network) -> list[Size]:
    """Each different expression in the network's shapes and descriptors."""
    if not network.sizes.variables:
        return []
    parts: list[Any] = [tensor.info for tensor in network.inputs.values()]
    for layer in network.layers:
        parts += [layer.descriptor, *(tensor.info for tensor in layer.outputs)]
    return list({size.terms: size for size in sizes_in(parts)}.values())


def variables_of(network: Network) -> list[Size]:
    """The variables that the network's shapes and descriptors depend on."""
    return network.sizes.variables_in(sizes_of(network))


def with_values(network: Network, variables: Sequence[int]) -> Network:
    """A copy of the network as it is for these values of its variables."""
    sizes = sizes_of(network)
    values = dict(zip((size.terms for size in sizes), evaluator(sizes)(variables), strict=True))

    def plain(part: Any) -> Any:
        return substituted(part, lambda size: values[size.terms])

    result = Network(network.evaluate_constants)
    result.unpin()
    result.states = list(network.states)
    for name, tensor in network.inputs.items():
        result.add_input(name, plain(tensor.info))
    result.outputs = result.add_network(network, result.inputs, plain)
    return result
