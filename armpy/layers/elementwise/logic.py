"""Layers that make or read Booleans: Comparison, LogicalBinary and Where."""

from __future__ import annotations

import enum

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


class ComparisonOperation(enum.StrEnum):
    EQUAL = "equal"
    NOT_EQUAL = "not_equal"
    GREATER = "greater"
    GREATER_OR_EQUAL = "greater_or_equal"
    LESS = "less"
    LESS_OR_EQUAL = "less_or_equal"


@attrs.frozen
class ComparisonDescriptor(FormulaDescriptor):
    """Compares two broadcast tensors and gives Booleans."""

    input_counts = (2, 2)

    operation: ComparisonOperation | str

    def formula(self, *operands: Symbol) -> Symbol:
        return call(str(self.operation), *operands)


class LogicalOperation(enum.StrEnum):
    AND = "and"
    OR = "or"
    XOR = "xor"


@attrs.frozen
class LogicalBinaryDescriptor(FormulaDescriptor):
    """Combines two broadcast Boolean tensors."""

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
    """Takes the second input where the first is true, and the third elsewhere."""

    input_counts = (3, 3)

    def formula(self, *operands: Symbol) -> Symbol:
        return call("where", *operands)
