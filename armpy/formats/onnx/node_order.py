"""Puts a graph's nodes in an order in which they can run."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Collection, Iterable, Sequence

import onnx

from armpy.errors import ModelError
from armpy.formats.onnx.tensors import tensor_name


def needed_nodes(
    nodes: Sequence[onnx.NodeProto],
    outputs: Iterable[str],
    given: Collection[str],
    outer: Collection[str],
) -> list[onnx.NodeProto]:
    """The nodes that `outputs` depend on, as near to the file's order as they can run.

    `given` names the graph's inputs and initializers, and `outer` what enclosing graphs hold.
    """
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers or name in given:
                raise ModelError(f"tensor {name!r} is defined twice")
            producers[name] = position

    def sources(names: Iterable[str], reader: str) -> list[int]:
        for name in names:
            if name and name not in producers and name not in given and name not in outer:
                raise ModelError(f"{reader} needs tensor {name!r}, which nothing defines")
        return [producers[name] for name in names if name in producers]

    dependencies: dict[int, list[int]] = {}
    pending = sources(list(outputs), "an output")
    while pending:
        if (position := pending.pop()) not in dependencies:
            node = nodes[position]
            dependencies[position] = sources(
                names_read(node), f"{node.op_type} node {label(node)!r}"
            )
            pending += dependencies[position]

    sorter = graphlib.TopologicalSorter(dependencies)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ModelError(f"node {label(nodes[error.args[1][0]])!r} depends on itself") from None
    ready: list[int] = []
    ordered = []
    while sorter:
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        ordered.append(heapq.heappop(ready))
        sorter.done(ordered[-1])
    return [nodes[position] for position in ordered]


def label(node: onnx.NodeProto) -> str:
    """A node's name, or else its first output's."""
    return node.name or next(filter(None, node.output), "")


def names_read(node: onnx.NodeProto) -> list[str]:
    """The names of a node's inputs, and of the outer tensors that its subgraphs read."""
    names = list(node.input)
    for graph in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in graph.input}
        own.update(map(tensor_name, (*graph.initializer, *graph.sparse_initializer)))
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        names += [
            name for name in (*read, *(each.name for each in graph.output)) if name not in own
        ]
    return names
