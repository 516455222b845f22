"""Reading a tensor's bytes as another type."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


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
