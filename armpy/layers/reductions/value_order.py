"""What TopK and ArgMinMax share: how values are compared, and the types of their indices."""

from __future__ import annotations

from armpy.network import Tensor
from armpy.network.descriptor import Descriptor
from armpy.tensor import DataType


def check_index_type(layer: Descriptor, dtype: DataType | str) -> None:
    if dtype not in (DataType.INT32, DataType.INT64):
        raise layer.error(f"indices are int32 or int64, not {dtype}")


def comparable_values(x: Tensor) -> Tensor:
    """Plain numbers that compare as the real values do."""
    if x.dtype is DataType.BOOLEAN:
        return x.cast(DataType.UINT8)
    return x.decoded() if x.info.is_per_axis or x.dtype.is_half else x.stored()
