"""The table of operators.

An operator is a function of a `Node` and its input tensors, and returns a tensor, a list or
None. Its keyword-only parameters get the options of the same names; an input with a default is
optional. A fused activation is applied for it, unless it takes `fused_activation_function`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from armpy.errors import ModelError
from armpy.formats.tflite.operators.fused_activation import with_fused_activation
from armpy.formats.tflite.operators.node import Node, as_declared
from armpy.formats.tflite.records import OperatorRecord
from armpy.network import Tensor

Function = TypeVar("Function", bound=Callable[..., Tensor | Sequence[Tensor] | None])
OptionReader = Callable[[bytes], Mapping[str, Any]]


@attrs.frozen
class Operator:
    function: Callable[..., Tensor | Sequence[Tensor] | None]
    #: Custom operators each keep their options in a form of their own.
    read_options: OptionReader | None = None

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def build(self, node: Node, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        """Add the operator's layers, and return its outputs as the file declares them."""
        record = node.record
        if not record.outputs and self.signature.return_annotation != "None":
            raise ModelError("it has no output")
        options = dict(record.options)
        if self.read_options:
            options = dict(self.read_options(record.custom_options or b""))
        keywords = {
            name: options.pop(name)
            for name, parameter in self.signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY and name in options
        }
        self._check_arguments([node, *inputs], keywords)
        result = self.function(node, *inputs, **keywords)
        results = [result] if isinstance(result, Tensor) else result or []
        if len(results) != len(record.outputs):
            raise ModelError(f"it gives {len(results)} outputs, not {len(record.outputs)}")
        if not results:
            return []
        first, *others = map(as_declared, results, record.outputs)
        return [with_fused_activation(first, options.get("fused_activation_function", 0)), *others]

    def _check_arguments(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        try:
            arguments = self.signature.bind(*positional, **keywords).arguments
        except TypeError as error:
            raise ModelError(f"its inputs or options do not fit: {error}") from None
        for name, value in arguments.items():
            values = value if isinstance(value, tuple) else [value]
            required = self.signature.parameters[name].default is not None and name != "optional"
            if required and any(each is None for each in values):
                raise ModelError(f"its input {name!r} is not optional")


BUILTIN_OPERATORS: dict[str, Operator] = {}
CUSTOM_OPERATORS: dict[str, Operator] = {}


def operator(*kinds: str, custom: OptionReader | None = None) -> Callable[[Function], Function]:
    """Enter a function in the table. With `custom`, which reads its options, as a custom one."""

    def enter(function: Function) -> Function:
        table = CUSTOM_OPERATORS if custom else BUILTIN_OPERATORS
        table.update(dict.fromkeys(kinds, Operator(function, custom)))
        return function

    return enter


def find_operator(record: OperatorRecord) -> Operator | None:
    table = BUILTIN_OPERATORS if record.custom_options is None else CUSTOM_OPERATORS
    return table.get(record.kind)
