"""The Cast layer."""

from __future__ import annotations

import attrs

from armpy.expressions import Symbol
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType


@attrs.frozen
class CastDescriptor(FormulaDescriptor):
    """Converts each element of one input to another type.

    A float becomes an integer by rounding towards zero and saturating, and NaN becomes 0. An
    integer wraps to fit a narrower one. Any value but zero becomes true. A quantised input gives
    its real values, and the output is never quantised.

    Attributes:
        output_type: The output's type.
        arithmetic: Has no effect on this layer.

    Raises:
        InvalidLayerError: If `output_type` is not one of armpy's types.

    Examples:
        >>> layer = armpy.layers.CastDescriptor("uint8")
        >>> armpy.run_layer(layer, np.float32([-1, 1.9, 300]), backend="CpuRef").tolist()
        [0, 1, 255]
    """

    output_type: DataType | str

    def refuse_storage_types(self, inputs: Infos) -> None:
        """A cast takes every type."""

    def formula(self, *operands: Symbol) -> Symbol:
        return operands[0]
