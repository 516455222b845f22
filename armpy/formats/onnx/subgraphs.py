"""A graph that is a node's attribute, as the control-flow operators get it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from armpy.errors import ModelError
from armpy.formats.onnx.graph import Graph
from armpy.formats.onnx.registration import TensorList
from armpy.layers.control.bodies import Function
from armpy.layers.control.results import Forecast
from armpy.layers.control.sequences import container_of
from armpy.layers.control.values import SEQUENCE, Value
from armpy.network import Network
from armpy.tensor import DataType

#: Adds a graph's layers, for its inputs and the values around it by name, and gives its outputs.
GraphBuilder = Callable[[Network, Graph, Mapping[str, Any], Mapping[str, Any]], list[Any]]


@attrs.frozen(eq=False)
class Subgraph:
    graph: Graph
    #: What it reads from the graphs around it. An input that a function's caller omits is None.
    outer: Mapping[str, Any]
    _build: GraphBuilder

    @property
    def inputs(self) -> list[str]:
        return _inputs_of(self.graph)

    def inlined(self, network: Network) -> list[Any]:
        """Add its layers to the network that it lies in. It has no inputs of its own."""
        return self._build(network, self.graph, _named_inputs(self.graph, ()), self.outer)

    def function(self, captured: Sequence[str]) -> Function:
        """For a network of its own: a function of its inputs, and then of these outer values."""
        return functools.partial(_call, self._build, self.graph, captured)

    def guess(self, position: int) -> Forecast:
        """One of its outputs, going by the declared type alone."""
        spec = self.graph.declared[position] if position < len(self.graph.declared) else None
        sizes = [size if isinstance(size, int) else None for size in (spec and spec.shape) or ()]
        likely = tuple(1 if size is None else size for size in sizes)
        return Forecast(spec.dtype if spec else DataType.FLOAT32, tuple(sizes), likely)


def captured_by(network: Network, *subgraphs: Subgraph) -> tuple[list[str], list[Value]]:
    """The names and the values of all that some subgraphs read from around them."""
    found = {name: x for each in subgraphs for name, x in each.outer.items() if x is not None}
    return list(found), [as_value(network, each) for each in found.values()]


def as_value(network: Network, given: Value | TensorList) -> Value:
    """A value that a run can pass around, which a sequence has to become first."""
    if isinstance(given, TensorList):
        return container_of(network, given.tensors, given.dtype, (SEQUENCE,))
    return given


def _call(
    build: GraphBuilder,
    graph: Graph,
    captured: Sequence[str],
    network: Network,
    arguments: Sequence[Value],
) -> list[Value]:
    count = len(arguments) - len(captured)
    outer = dict.fromkeys(graph.captured) | dict(zip(captured, arguments[count:], strict=True))
    results = build(network, graph, _named_inputs(graph, arguments[:count]), outer)
    if any(each is None for each in results):
        raise ModelError("its subgraph gives an input that the function's caller omits")
    return [as_value(network, each) for each in results]


def _inputs_of(graph: Graph) -> list[str]:
    return [name for name in graph.inputs if name not in graph.initializers]


def _named_inputs(graph: Graph, inputs: Sequence[Value]) -> dict[str, Value]:
    names = _inputs_of(graph)
    if len(inputs) != len(names):
        raise ModelError(f"its subgraph takes {len(names)} inputs, not {len(inputs)}")
    return dict(zip(names, inputs, strict=True))
