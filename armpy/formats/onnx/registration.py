"""The table of ONNX operators, which the modules in `operators/` fill.

An operator is a function from tensors to tensors:

    @operator("LeakyRelu")
    def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
        return x.apply(ActivationDescriptor("leaky_relu", alpha))

Its positional parameters are the node's inputs, and its keywords are the attributes that it
understands: a node with any other is refused. An attribute annotated with a `Literal` is refused
for other values, and one annotated with `DataType` is converted to that. A first parameter named
`node` gets a `NodeContext`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import attrs

from armpy.formats.common.signatures import OperatorFunction
from armpy.network import Network, Tensor
from armpy.tensor import DataType

Ints = Sequence[int]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")


@attrs.frozen(eq=False)
class TensorList:
    """A sequence whose tensors are known when planning, so that it costs a run nothing."""

    tensors: tuple[Tensor, ...]
    dtype: DataType


@attrs.frozen
class NodeContext:
    """What an operator may need to know besides its inputs and attributes."""

    network: Network
    opset: int
    #: An omitted output has an empty name.
    outputs: Sequence[str]
    #: What `once` has made for the nodes of this graph.
    shared: dict[Hashable, Any] = attrs.field(factory=dict, eq=False)

    @property
    def output_count(self) -> int:
        return len(self.outputs)

    @property
    def wants_only_first(self) -> bool:
        return not any(self.outputs[1:])

    def wants(self, output: int) -> bool:
        return any(self.outputs[output : output + 1])

    def once(self, function: Callable[..., _Result], *arguments: Hashable) -> _Result:
        """Call a function that adds layers, unless an earlier node did so with these arguments."""
        key = (function, *arguments)
        if key not in self.shared:
            self.shared[key] = function(*arguments)
        return self.shared[key]


@attrs.frozen(slots=False)
class Operator(OperatorFunction):
    #: The first opset in which the function applies.
    since: int

    @functools.cached_property
    def takes_node(self) -> bool:
        return "node" in self.signature.parameters


_OPERATORS: dict[tuple[str, str], list[Operator]] = {}


def operator(name: str, since: int = 1, domain: str = "") -> Callable[[_Function], _Function]:
    """Register a function for an operator, from opset `since` until a later one takes over."""

    def register(function: _Function) -> _Function:
        _OPERATORS.setdefault((domain, name), []).append(Operator(function, since))
        return function

    return register


def operator_family(function: Callable[..., Any], **members: Any) -> None:
    """Register one function as several operators.

    Each keyword is an operator's name, and its value is passed as the function's first argument.
    """
    for name, variant in members.items():
        operator(name)(functools.partial(function, variant))


def with_attributes_of(other: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Declare that a function's `**attributes` are those of another operator."""

    def declare(function: Any) -> Any:
        own, borrowed = inspect.signature(function), Operator(other, 1)
        extra = [borrowed.signature.parameters[name] for name in borrowed.keyword_types]
        function.__signature__ = own.replace(parameters=[*own.parameters.values()][:-1] + extra)
        function.__annotations__ |= borrowed.keyword_types
        return function

    return declare


def find_operator(domain: str, name: str, opset: int) -> Operator | None:
    versions = [each for each in _OPERATORS.get((domain, name), ()) if each.since <= opset]
    return max(versions, key=lambda each: each.since, default=None)
