"""Cuts an assigned network into runs of layers that share a backend."""

from __future__ import annotations

import itertools

from armpy.network import Layer, Network, Tensor


def _backend_of(layer: Layer) -> str:
    assert layer.placement is not None
    return layer.placement.backend


def partition(network: Network) -> tuple[list[tuple[str, Network]], dict[Tensor, str]]:
    """Subgraphs with their backend's id, and the names of the tensors that pass between them.

    The network's inputs are passed under their own names with "in:" before them.
    """
    runs = [(key, list(run)) for key, run in itertools.groupby(network.layers, _backend_of)]
    names = {tensor: f"in:{name}" for name, tensor in network.inputs.items()}
    home = {layer: position for position, (_, run) in enumerate(runs) for layer in run}
    crossing = [tensor for tensor in network.outputs.values() if tensor.producer] + [
        tensor
        for layer in network.layers
        for tensor in layer.inputs
        if tensor.producer and home[tensor.producer] != home[layer]
    ]
    for tensor in crossing:
        names.setdefault(tensor, f"between:{len(names)}")
    return [(backend, _subgraph(network, run, names)) for backend, run in runs], names


def _subgraph(network: Network, layers: list[Layer], names: dict[Tensor, str]) -> Network:
    """Move these layers into a network of their own."""
    subgraph = Network(network.evaluate_constants)
    subgraph.unpin()
    subgraph.layers = layers
    inside, twins = set(layers), {}
    for layer in layers:
        for tensor in layer.inputs:
            if tensor.producer in inside or tensor in twins:
                continue
            if tensor.constant:
                twins[tensor] = subgraph.share_constant(tensor.constant, tensor.info)
            else:
                twins[tensor] = subgraph.add_input(names[tensor], tensor.info)
        layer.inputs = [twins.get(tensor, tensor) for tensor in layer.inputs]
        for tensor in layer.outputs:
            tensor.network = subgraph
            if tensor in names:
                subgraph.add_output(names[tensor], tensor)
    return subgraph
