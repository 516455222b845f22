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
    """Applies an expression to each element of its inputs, which broadcast against each other.

    It takes as many inputs as the expression has, which may be none, and gives one output. The
    expression sees the stored integers of a quantised tensor, and the output is not quantised.

    Attributes:
        expression: An `Expression`, or a Python function that is traced into one. A parameter named
            `index` is no input: it gets the element's flat position in the output.
        shape: A further shape to broadcast the output to.
        output_type: A type to convert the result to.

    Raises:
        InvalidLayerError: If the function cannot be traced, the number of inputs is not the
            expression's, the shapes do not broadcast, or an operation is not defined for its types.

    Examples:
        >>> layer = armpy.layers.ElementwiseDescriptor(lambda a, b: np.maximum(a, b) * 2)
        >>> armpy.run_layer(layer, np.int32([1, 5]), np.int32(3), backend="CpuRef").tolist()
        [6, 10]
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
        """The expression with a type on every step, and a step for every conversion.

        Args:
            inputs: The layer's inputs, of which only the types are read.

        Raises:
            InvalidLayerError: If an operation is not defined for its operands' types.
        """
        return typed(self.expression, tuple(info.dtype for info in inputs))
