"""The general elementwise layer, which all the named ones expand to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from armpy.expressions import Expression, Step, trace, typed
from armpy.layers.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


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


@attrs.frozen
class FusedDescriptor(Descriptor):
    """A convolution or matrix product whose result passes through an expression unstored.

    The first two inputs are the anchor's. The epilogue reads the anchor's result and then the
    remaining inputs, which broadcast to that result's shape.
    """

    input_counts = (2, None)

    anchor: Descriptor
    epilogue: Expression

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [product] = self.anchor.resolve_outputs(inputs[:2])
        [result] = ElementwiseDescriptor(self.epilogue).resolve_outputs([product, *inputs[2:]])
        if result.shape != product.shape:
            raise self.error(f"the epilogue widens {product} to {result}")
        return [result]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        return self.anchor.is_basic(inputs[:2], self.anchor.infer(inputs[:2]))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        product = inputs[0].apply(self.anchor, inputs[1])
        return [product.apply(ElementwiseDescriptor(self.epilogue), *inputs[2:])]
