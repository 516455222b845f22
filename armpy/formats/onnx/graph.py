"""A parsed graph. It holds nothing of the file's protobuf, so the weights are in memory once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from armpy.errors import InvalidLayerError, ModelError, UnsupportedError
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


@attrs.frozen(eq=False)
class Graph:
    """The nodes that the outputs depend on, each after those that it reads."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    initializers: Mapping[str, StoredTensor]
    nodes: Sequence[Node]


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
