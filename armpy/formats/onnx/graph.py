"""A parsed graph. It holds nothing of the file's protobuf, so the weights are in memory once."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from armpy.errors import InvalidLayerError, ModelError, UnsupportedError
from armpy.formats.model import TensorSpec
from armpy.formats.onnx.registration import Operator
from armpy.formats.onnx.schemas import Schema
from armpy.formats.onnx.tensors import StoredTensor
from armpy.network import NotConstantError
from armpy.tensor import TensorInfo

#: Gives the body of a function for these inputs, of which an omitted one is None.
Body = Callable[[tuple[TensorInfo | None, ...]], "Graph"]


@attrs.frozen(eq=False)
class Node:
    """One use of an operator or a function. An omitted input or output has an empty name."""

    name: str
    kind: str
    opset: int
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]
    schema: Schema | None
    implementation: Operator | Body

    @property
    def names_read(self) -> list[str]:
        """Its inputs, and what its subgraphs read from around them."""
        subgraphs = (each for each in self.attributes.values() if isinstance(each, Graph))
        return [*self.inputs, *(name for graph in subgraphs for name in graph.captured)]


@attrs.frozen(eq=False, slots=False)
class Graph:
    """The nodes that the outputs depend on, each after those that it reads."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    initializers: Mapping[str, StoredTensor]
    nodes: Sequence[Node]
    #: Whether any node in it may draw random numbers, however deeply nested.
    draws: bool = False
    #: The outputs' types, as far as they are declared.
    declared: Sequence[TensorSpec | None] = ()

    @functools.cached_property
    def captured(self) -> list[str]:
        """The names that it reads from the graphs around it."""
        own = {"", *self.inputs, *self.initializers}
        read: list[str] = []
        for node in self.nodes:
            own.update(node.outputs)
            read += node.names_read
        return [name for name in dict.fromkeys([*read, *self.outputs]) if name not in own]

    def origin(self, name: str) -> str:
        """The name from which a tensor comes by Identity nodes alone, or else its own."""
        for node in reversed(self.nodes):
            if node.kind == "Identity" and node.schema and name == node.outputs[0]:
                name = node.inputs[0]
        return name


@contextlib.contextmanager
def blaming(kind: str, name: str) -> Iterator[None]:
    """Put the node's kind and name in any error that the block raises."""
    try:
        yield
    except NotConstantError as error:
        error.add_note(f"{kind} node {name!r}")
        raise
    except UnsupportedError as error:
        raise UnsupportedError(f"{kind} node {name!r}: {error}") from error
    except (ModelError, InvalidLayerError) as error:
        raise ModelError(f"{kind} node {name!r}: {error}") from error
