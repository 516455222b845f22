"""Adds a parsed graph's layers to a network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.onnx.graph import Graph, Node, blaming
from armpy.formats.onnx.table import NodeContext, Operator, TensorList
from armpy.formats.onnx.tensors import StoredTensor
from armpy.network import Network, Tensor

#: Tensors by name. An input that a function's caller omits is None.
Tensors = Mapping[str, Any]


def build_graph(network: Network, graph: Graph, inputs: Tensors, outer: Tensors) -> list[Tensor]:
    """Return the outputs. `inputs` override initializers, which hide the `outer` graph's names."""
    tensors: dict[str, Any] = {"": None, **outer}
    for name, stored in graph.initializers.items():
        tensors[name] = network.share_constant(stored.constant, stored.info)
    tensors.update(inputs)
    for node in graph.nodes:
        with blaming(node.kind, node.name), network.named(node.name):
            results = _build_node(network, node, tensors)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"it can give only {len(results)} of its outputs")
        made = {name: each for name, each in zip(node.outputs, results, strict=False) if name}
        tensors.update(made)
        network.note_results(node.name, node.kind, made)
    return [tensors[name] for name in graph.outputs]


def _build_node(network: Network, node: Node, tensors: Tensors) -> Sequence[Any]:
    inputs = [tensors[name] for name in node.inputs]
    infos = tuple(each.info if isinstance(each, Tensor) else None for each in inputs)
    lists = _lists(inputs)
    if node.schema:
        node.schema.check_inputs(infos, lists)
    elif lists and isinstance(node.implementation, Operator):
        raise ModelError("it takes no sequence")
    if not isinstance(operator := node.implementation, Operator):
        body = operator(infos)
        given = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        return build_graph(network, body, given, {})

    if operator.takes_node:
        inputs.insert(0, NodeContext(network, node.opset, node.outputs))
    attributes = {name: _live(value, network, tensors) for name, value in node.attributes.items()}
    if not node.schema:
        operator.check_call(inputs, attributes)
    results = operator.function(*inputs, **attributes)
    return [results] if isinstance(results, Tensor | TensorList) else results


def _lists(values: Sequence[object]) -> set[int]:
    return {position for position, each in enumerate(values) if isinstance(each, TensorList)}


def _live(attribute: Any, network: Network, tensors: Tensors) -> Any:
    """An attribute as operators take it: a stored tensor as a tensor, and a graph as a function."""
    if isinstance(attribute, StoredTensor):
        return network.share_constant(attribute.constant, attribute.info)
    if not isinstance(attribute, Graph):
        return attribute

    def subgraph(*inputs: Tensor) -> list[Tensor]:
        names = [name for name in attribute.inputs if name not in attribute.initializers]
        if len(inputs) != len(names):
            raise ModelError(f"its subgraph takes {len(names)} inputs, not {len(inputs)}")
        results = build_graph(network, attribute, dict(zip(names, inputs, strict=True)), tensors)
        # A loop's body has one input more, the step, ahead of the values that it carries.
        if inputs and not _lists(results) <= _lists(inputs[1:]):
            raise ModelError("its body gives a sequence where a tensor is expected")
        return results

    return subgraph
