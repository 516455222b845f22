"""The expansion of the primitive Bitcast, which uses shifts where the types differ in size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.network import Tensor
from armpy.network.descriptor import Infos, expansion
from armpy.network.primitives.bitcast import BitcastDescriptor
from armpy.tensor import DataType


def _unsigned(dtype: DataType) -> DataType:
    return DataType(f"uint{8 * dtype.itemsize}")


@expansion.register(BitcastDescriptor)
def expand_bitcast(
    layer: BitcastDescriptor, inputs: Sequence[Tensor], outputs: Infos
) -> Sequence[Tensor]:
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
