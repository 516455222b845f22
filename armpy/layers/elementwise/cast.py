"""The Cast layer."""

from __future__ import annotations

import attrs

from armpy.expressions import Symbol
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.tensor import DataType


@attrs.frozen
class CastDescriptor(FormulaDescriptor):
    """Converts to `output_type`. A quantised input gives its real values."""

    output_type: DataType | str

    def formula(self, *operands: Symbol) -> Symbol:
        return operands[0]
