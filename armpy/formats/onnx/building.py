"""Adds a parsed graph's layers to a network."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.shape_arithmetic import folded
from armpy.formats.onnx.graph import Graph, Node, blaming
from armpy.formats.onnx.half_precision import HalfPrecision, as_declared
from armpy.formats.onnx.registration import NodeContext, Operator, TensorList
from armpy.formats.onnx.subgraphs import Subgraph
from armpy.formats.onnx.tensors import StoredTensor
from armpy.layers.control.sequences import content
from armpy.layers.control.values import Container
from armpy.network import Network, Tensor
from armpy.tensor import TensorInfo

#: Tensors by name. An input that a function's caller omits is None.
Tensors = Mapping[str, Any]

#: These take a value of any type.
_UNWRAPPING = {"OptionalGetElement", "OptionalHasElement"}
_TAKING_OPTIONAL_VALUES = {"Identity", "Loop", *_UNWRAPPING}


def build_graph(network: Network, graph: Graph, inputs: Tensors, outer: Tensors) -> list[Any]:
    """Add a graph's layers to the network, and return its outputs.

    A name means one of `inputs` if there is one, or else an initializer, or else one of the tensors
    of the enclosing graphs in `outer`.
    """
    results = _build_nodes(network, graph, inputs, outer, is_function=False)
    return [as_declared(each) for each in results]


def _build_nodes(
    network: Network, graph: Graph, inputs: Tensors, outer: Tensors, is_function: bool
) -> list[Any]:
    tensors: dict[str, Any] = {"": None, **outer}
    for name, stored in graph.initializers.items():
        tensors[name] = network.share_constant(stored.constant, stored.info)
    tensors.update(inputs)
    precision = HalfPrecision(graph, is_function)
    shared: dict[Hashable, Any] = {}
    for node in graph.nodes:
        with blaming(node.kind, node.name), network.named(node.name):
            operands = [tensors[name] for name in node.inputs]
            if node.schema and node.kind not in _TAKING_OPTIONAL_VALUES:
                operands = [*map(content, operands)]  # a loop gives what it carries as optional
            _check_inputs(node, [as_declared(each) for each in operands])
            build = functools.partial(_build_node, network, node, tensors, shared)
            results = precision.build(node, operands, build)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"it can give only {len(results)} of its outputs")
        made = {name: each for name, each in zip(node.outputs, results, strict=False) if name}
        tensors.update(made)
        network.note_results(node.name, node.kind, {k: as_declared(x) for k, x in made.items()})
    return [tensors[name] for name in graph.outputs]


def _check_inputs(node: Node, inputs: Sequence[Any]) -> None:
    if node.kind in _UNWRAPPING:
        return
    lists = _lists(inputs)
    if node.schema:
        node.schema.check_inputs(_infos(inputs), lists)
    elif lists and isinstance(node.implementation, Operator):
        raise ModelError("it takes no sequence")


def _build_node(
    network: Network,
    node: Node,
    tensors: Tensors,
    shared: dict[Hashable, Any],
    inputs: Sequence[Any],
) -> Sequence[Any]:
    if not isinstance(operator := node.implementation, Operator):
        body = operator(_infos([as_declared(each) for each in inputs]))
        given = dict.fromkeys(body.inputs) | dict(zip(body.inputs, inputs, strict=False))
        return _build_nodes(network, body, given, {}, is_function=True)

    if operator.takes_node:
        inputs = [NodeContext(network, node.opset, node.outputs, shared), *inputs]
    attributes = {
        name: _as_argument(value, network, tensors) for name, value in node.attributes.items()
    }
    if not node.schema:
        operator.check_call(inputs, attributes)
    results = operator.function(*inputs, **attributes)
    results = [results] if isinstance(results, Tensor | TensorList | Container) else results
    return [folded(each) if isinstance(each, Tensor) else each for each in results]


def _infos(values: Sequence[object]) -> tuple[TensorInfo | None, ...]:
    return tuple(each.info if isinstance(each, Tensor) else None for each in values)


def _lists(values: Sequence[object]) -> set[int]:
    return {at for at, each in enumerate(values) if isinstance(each, TensorList | Container)}


def _as_argument(attribute: Any, network: Network, tensors: Tensors) -> Any:
    """An attribute as operators take it: a stored tensor as a tensor, and a graph as a Subgraph."""
    if isinstance(attribute, StoredTensor):
        return network.share_constant(attribute.constant, attribute.info)
    if not isinstance(attribute, Graph):
        return attribute
    captured = {name: as_declared(tensors[name]) for name in attribute.captured}
    return Subgraph(attribute, captured, build_graph)
