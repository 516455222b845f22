"""Layers that make or read Booleans: Comparison, LogicalBinary and Where."""

from __future__ import annotations

import enum

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


class ComparisonOperation(enum.StrEnum):
    """The tests that Comparison makes. With a NaN on either side, only `NOT_EQUAL` is true.

    Attributes:
        EQUAL: `a == b`.
        NOT_EQUAL: `a != b`.
        GREATER: `a > b`.
        GREATER_OR_EQUAL: `a >= b`.
        LESS: `a < b`.
        LESS_OR_EQUAL: `a <= b`.
    """

    EQUAL = "equal"
    NOT_EQUAL = "not_equal"
    GREATER = "greater"
    GREATER_OR_EQUAL = "greater_or_equal"
    LESS = "less"
    LESS_OR_EQUAL = "less_or_equal"


@attrs.frozen
class ComparisonDescriptor(FormulaDescriptor):
    """Compares two inputs, which broadcast against each other, and gives Booleans.

    A quantised input counts as its real values.

    Attributes:
        operation: The test to make.
        output_type: A type to convert the Booleans to.
        arithmetic: Has no effect on this layer.

    Raises:
        InvalidLayerError: If the operation is unknown, or the shapes do not broadcast.

    Examples:
        >>> less = armpy.layers.ComparisonDescriptor("less")
        >>> armpy.run_layer(less, np.int32([1, 5]), np.int32(3), backend="CpuRef").tolist()
        [True, False]
    """

    input_counts = (2, 2)

    operation: ComparisonOperation | str

    def formula(self, *operands: Symbol) -> Symbol:
        return call(str(self.operation), *operands)


class LogicalOperation(enum.StrEnum):
    """The ways in which LogicalBinary combines two Booleans.

    Attributes:
        AND: True if both are.
        OR: True if either is.
        XOR: True if exactly one is.
    """

    AND = "and"
    OR = "or"
    XOR = "xor"


@attrs.frozen
class LogicalBinaryDescriptor(FormulaDescriptor):
    """Combines two Boolean inputs, which broadcast against each other, and gives Booleans.

    Attributes:
        operation: How to combine them.
        output_type: A type to convert the Booleans to.
        arithmetic: Has no effect on this layer.

    Raises:
        InvalidLayerError: If the operation is unknown, an input is not Boolean, or the shapes do
            not broadcast.
    """

    input_counts = (2, 2)

    operation: LogicalOperation | str

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        if any(info.dtype is not DataType.BOOLEAN for info in inputs):
            raise self.error(f"it takes Boolean tensors, not {inputs[0]} and {inputs[1]}")
        return super().infer(inputs)

    def formula(self, *operands: Symbol) -> Symbol:
        return call(f"logical_{self.operation}", *operands)


@attrs.frozen
class WhereDescriptor(FormulaDescriptor):
    """Chooses between two values for each element, as NumPy's `where` does.

    The inputs are a condition, the values to take where it is true, and the values to take
    elsewhere. All three broadcast against each other.

    Attributes:
        output_type: A type to convert the result to. If it is given, the output is not quantised.
        arithmetic: Has no effect on this layer.

    Raises:
        InvalidLayerError: If the shapes do not broadcast.

    Examples:
        >>> inputs = np.array([True, False]), np.int32([1, 2]), np.int32(0)
        >>> armpy.run_layer(armpy.layers.WhereDescriptor(), *inputs, backend="CpuRef").tolist()
        [1, 0]
    """

    input_counts = (3, 3)

    def formula(self, *operands: Symbol) -> Symbol:
        return call("where", *operands)
