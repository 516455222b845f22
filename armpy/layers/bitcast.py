"""Reading a tensor's bytes as another type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from armpy.layers.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


def _unsigned(dtype: DataType) -> DataType:
    return DataType(f"uint{8 * dtype.itemsize}")


@attrs.frozen
class BitcastDescriptor(Descriptor):
    """Reads the stored bytes, lowest first, as `output_type`. The last axis grows or shrinks."""

    output_type: DataType | str

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x], dtype = inputs, DataType(self.output_type)
        *leading, last = x.shape or (1,)
        size, spare = divmod(last * x.dtype.itemsize, dtype.itemsize)
        if spare or DataType.BOOLEAN in (x.dtype, dtype):
            raise self.error(f"the bits of {x} cannot be read as {dtype}")
        return [TensorInfo(x.shape if size == last else (*leading, size), dtype)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, [output] = inputs[0].stored(), outputs
        source, target = _unsigned(x.dtype), _unsigned(output.dtype)
        narrow, wide = sorted((source.itemsize, target.itemsize))
        shifts = np.arange(0, 8 * wide, 8 * narrow, dtype=np.uint8)
        if source.itemsize > target.itemsize:
            x = x.reshape(x.size, 1)
            x = x.map(lambda whole, shift: (whole.bitcast(source) >> shift).cast(target), shifts)
        elif source.itemsize < target.itemsize:
            x = x.reshape(output.size, len(shifts))
            x = x.map(lambda part, shift: part.bitcast(source).cast(target) << shift, shifts).sum(1)
        return [x.map(lambda bits: bits.bitcast(output.dtype)).reshape(*output.shape)]
