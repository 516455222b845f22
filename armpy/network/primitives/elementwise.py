"""The general elementwise layer, which all the named ones expand to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from armpy.expressions import Expression, Step, trace, typed
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


def _traced(formula: Expression | Callable[..., Any]) -> Expression:
    return trace(formula) if callable(formula) else formula


@attrs.frozen
class ElementwiseDescriptor(Descriptor):
    """Applies an expression, or a Python function that is traced into one, to broadcast inputs.

    It sees the stored integers of a quantised tensor. `shape` widens the output beyond what the
    inputs broadcast to, and `output_type` converts the result.
    """

    input_counts = (0, None)

    expression: Expression = attrs.field(converter=_traced)
    shape: tuple[int, ...] | None = None
    output_type: DataType | str | None = None

    def validate(self) -> None:
        if self.output_type is not None and self.expression.steps[-1].dtype != self.output_type:
            last = len(self.expression.steps) - 1
            steps = (
                *self.expression.steps,
                Step("cast", (last,), dtype=DataType(self.output_type)),
            )
            object.__setattr__(self, "expression", attrs.evolve(self.expression, steps=steps))

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        if len(inputs) != self.expression.input_count:
            raise self.error(f"it takes {self.expression.input_count} inputs, not {len(inputs)}")
        dtype = self.typed_for(inputs).type_of()
        return [
            TensorInfo(self.broadcast(*(each.shape for each in inputs), self.shape or ()), dtype)
        ]

    def typed_for(self, inputs: Infos) -> Expression:
        return typed(self.expression, tuple(info.dtype for info in inputs))
