"""Reading a tensor's bytes as another type."""

from __future__ import annotations

import attrs

from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class BitcastDescriptor(Descriptor):
    """Reads the stored bytes of one input as another type, as NumPy's `view` does.

    The lowest byte of an element comes first. If the two types differ in size, the last axis grows
    or shrinks to hold the same bytes. The output is never quantised.

    Attributes:
        output_type: The type to read the bytes as.

    Raises:
        InvalidLayerError: If either type is Boolean, or the bytes along the last axis do not make a
            whole number of new elements.
    """

    output_type: DataType | str

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x], dtype = inputs, DataType(self.output_type)
        *leading, last = x.shape or (1,)
        size, spare = divmod(last * x.dtype.itemsize, dtype.itemsize)
        if spare or DataType.BOOLEAN in (x.dtype, dtype):
            raise self.error(f"the bits of {x} cannot be read as {dtype}")
        return [
            TensorInfo(x.shape if dtype.itemsize == x.dtype.itemsize else (*leading, size), dtype)
        ]
