"""The layer that spreads indices over a new axis."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.expressions import Symbol, call
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class OneHotDescriptor(Descriptor):
    """Takes indices, an on value and an off value, and adds an axis of size `depth` at `axis`.

    Along it the output is on at the index and off elsewhere, so all off for an index out of range.
    A negative index counts from the end only with `wrap_negative`.
    """

    input_counts = (3, 3)

    depth: int
    axis: int = -1
    wrap_negative: bool = False

    def validate(self) -> None:
        if self.depth < 0:
            raise self.error(f"the depth is negative: {self.depth}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        indices, on, off = inputs
        axis = self.axis_of(self.axis, indices.rank + 1)
        if not indices.dtype.is_integer:
            raise self.error(f"indices are integers, not {indices.dtype}")
        if on.size != 1 or off.size != 1 or on.is_per_axis:
            raise self.error(f"on and off are single values, not {on} and {off}")
        if on.dtype is not off.dtype or bool(on.quantization) != bool(off.quantization):
            raise self.error(f"{on} and {off} differ in type")
        return [on.with_shape((*indices.shape[:axis], self.depth, *indices.shape[axis:]))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [indices, *values], [output] = inputs, outputs
        axis = self.axis % output.rank
        before, after = indices.shape[:axis], indices.shape[axis:]
        wraps = self.wrap_negative and not indices.dtype.is_unsigned

        def choose(given: Symbol, place: Symbol, on: Symbol, off: Symbol) -> Symbol:
            given = given.cast(DataType.INT64)
            hit = given == place
            return call("where", hit | (given == place - self.depth) if wraps else hit, on, off)

        places = np.arange(self.depth, dtype=np.int64).reshape(self.depth, *[1] * len(after))
        on, off = (value.encoded(output).stored().reshape() for value in values)
        chosen = indices.reshape(*before, 1, *after).map(choose, places, on, off)
        return [chosen.labelled(output.quantization)]
