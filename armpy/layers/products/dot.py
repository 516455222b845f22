"""Dot products over chosen axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy.expressions import result_type
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class DotDescriptor(Descriptor):
    """Sums the products of two inputs along some axes.

    The inputs broadcast against each other, and the output lacks the summed axes. It has the type
    that `armpy.result_type` gives if that is floating, and is otherwise float32.

    Attributes:
        axes: The axes to sum over. None means all of them.
        all_pairs: Instead of broadcasting, pair every slice along `axes` of the first input with
            every such slice of the second. Element `[p, q]` of the output is then the dot product
            of the first input's slice `p` and the second's slice `q`.
        output_type: A type to convert the result to. With float64 it is also computed in that type.

    Raises:
        InvalidLayerError: If an axis is out of range or listed twice, the shapes do not broadcast,
            or with `all_pairs` the slices differ in shape.
    """

    input_counts = (2, 2)

    axes: tuple[int, ...] | None = None
    all_pairs: bool = False
    output_type: DataType | str | None = attrs.field(default=None, kw_only=True)

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        promoted = result_type(*(DataType.FLOAT32 if x.quantization else x.dtype for x in inputs))
        dtype = self.output_type or (promoted if promoted.is_float else DataType.FLOAT32)
        if not self.all_pairs:
            return [TensorInfo(self._split(self.broadcast(*(x.shape for x in inputs)))[0], dtype)]
        (rows, left), (columns, right) = (self._split(x.shape) for x in inputs)
        if left != right:
            raise self.error(f"slices of shapes {left} and {right} do not pair up")
        return [TensorInfo((math.prod(rows), math.prod(columns)), dtype)]

    def _split(self, shape: Sequence[int]) -> tuple[list[int], list[int]]:
        """The sizes that are kept, and those that are summed over."""
        axes = self.axes_of(self.axes, len(shape))
        return [n for axis, n in enumerate(shape) if axis not in axes], [shape[i] for i in axes]

    def _as_rows(self, x: Tensor) -> Tensor:
        axes = self.axes_of(self.axes, x.rank)
        order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
        return x.transpose(*order).reshape(*map(math.prod, self._split(x.shape)))

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        dtype = outputs[0].dtype
        wide = DataType.FLOAT64 in (dtype, result_type(*inputs))
        x, y = (each.decoded().cast("float64" if wide else "float32") for each in inputs)
        if self.all_pairs:
            return [(self._as_rows(x) @ self._as_rows(y).transpose(1, 0)).cast(dtype)]
        return [(x * y).sum(self.axes).cast(dtype)]
