"""Checks shared by the layers that cut an axis into equal blocks and rearrange them."""

from __future__ import annotations

from collections.abc import Sequence

from armpy.network.descriptor import Descriptor
from armpy.tensor import TensorInfo


def block_count(layer: Descriptor, size: int, block: int) -> int:
    """How many blocks of `block` elements make up `size`. A remainder is refused."""
    if block < 1 or size % block:
        raise layer.error(f"a size of {size} cannot be cut into blocks of {block}")
    return size // block


def refuse_scales_along(layer: Descriptor, x: TensorInfo, axes: Sequence[int]) -> None:
    """Refuse a tensor that is quantised along one of these axes."""
    axis = x.quantization.axis if x.quantization else None
    if axis is not None and axis % x.rank in axes:
        raise layer.error(f"it rearranges the axis that {x} is quantised along")
