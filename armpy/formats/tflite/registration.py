"""The table of TFLite operators, which the modules in `operators/` fill.

An operator is a function of a `Node` and its input tensors, and returns a tensor, a list or None:

    @operator("LEAKY_RELU")
    def leaky_relu(node: Node, x: Tensor, *, alpha: float = 0.0) -> Tensor:
        return node.apply(layers.ActivationDescriptor("leaky_relu", alpha), x)

Its keyword-only parameters get the options of the same names. An input annotated `Tensor | None`
may be omitted. A fused activation is applied to its result, unless the function has the parameter
`fused_activation_function`. An operator with options or several versions is also listed in
`versions`.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from armpy.errors import ModelError
from armpy.formats.common.shape_arithmetic import folded
from armpy.formats.common.signatures import OperatorFunction
from armpy.formats.tflite.fused_activation import with_fused_activation
from armpy.formats.tflite.node import Node, as_declared
from armpy.formats.tflite.records import OperatorRecord
from armpy.network import Tensor

Function = TypeVar("Function", bound=Callable[..., Tensor | Sequence[Tensor] | None])
OptionReader = Callable[[bytes], Mapping[str, Any]]


@attrs.frozen(slots=False)
class Operator(OperatorFunction):
    #: Custom operators each keep their options in a form of their own.
    read_options: OptionReader | None = None

    def build(self, node: Node, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        """Add the operator's layers, and return its outputs as the file declares them."""
        record = node.record
        if not record.outputs and self.hints.get("return") is not types.NoneType:
            raise ModelError("it has no output")
        options = dict(record.options)
        if self.read_options:
            options = dict(self.read_options(record.custom_options or b""))
        keywords = {name: options.pop(name) for name in self.keyword_types if name in options}
        self.check_call([node, *inputs], keywords)
        result = self.function(node, *inputs, **keywords)
        results = [result] if isinstance(result, Tensor) else result or []
        if len(results) != len(record.outputs):
            raise ModelError(f"it gives {len(results)} outputs, not {len(record.outputs)}")
        if not results:
            return []
        first, *others = map(as_declared, results, record.outputs)
        first = with_fused_activation(first, options.get("fused_activation_function", 0))
        return list(map(folded, (first, *others)))


BUILTIN_OPERATORS: dict[str, Operator] = {}
CUSTOM_OPERATORS: dict[str, Operator] = {}


def operator(*kinds: str, custom: OptionReader | None = None) -> Callable[[Function], Function]:
    """Register a function for these operators.

    For a custom operator, `custom` is the function that reads its options.
    """

    def enter(function: Function) -> Function:
        table = CUSTOM_OPERATORS if custom else BUILTIN_OPERATORS
        table.update(dict.fromkeys(kinds, Operator(function, custom)))
        return function

    return enter


def find_operator(record: OperatorRecord) -> Operator | None:
    table = BUILTIN_OPERATORS if record.custom_options is None else CUSTOM_OPERATORS
    return table.get(record.kind)
