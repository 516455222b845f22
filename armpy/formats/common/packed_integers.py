"""Packs and unpacks integers of 2 or 4 bits. A byte's lowest bits hold its first value."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from armpy.network import Tensor
from armpy.tensor import Array, DataType, TensorInfo

_Bytes = TypeVar("_Bytes", Array, Tensor)


class Unpacked(NamedTuple):
    """The origin of a constant whose 8-bit elements have only so many bits in the file."""

    bits: int


def packed_bytes(count: int, bits: int) -> int:
    """How many bytes `count` values take."""
    return -(-count * bits // 8)


def split_bytes(packed: _Bytes, bits: int) -> _Bytes:
    """The unsigned values in each byte of a uint8 array or tensor, along a new last axis."""
    shifted = packed.reshape(*packed.shape, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
    return shifted & (2**bits - 1)


def pack(values: Array, bits: int) -> Array:
    """The lowest bits of uint8 values, packed along the last axis. Each row starts a new byte."""
    per_byte, mask = 8 // bits, 2**bits - 1
    packed = values[..., ::per_byte] & mask
    for place in range(1, per_byte):
        part = values[..., place::per_byte] & mask
        part *= 1 << place * bits  # NumPy multiplies bytes faster than it shifts them
        packed[..., : part.shape[-1]] |= part
    return packed


def unpack(packed: Array, bits: int, info: TensorInfo) -> Array:
    """The array that `info` describes, whose elements take a byte each, from flat packed bytes."""
    spare, working = 8 - bits, np.int8 if info.dtype is DataType.INT8 else np.uint8
    # A table of what each byte holds is faster than shifting a large array. Moving a value to the
    # top of its byte and back extends its sign, if its type has one.
    table = (split_bytes(np.arange(256, dtype=np.uint8), bits) << spare).view(working)
    rows = (table >> spare).view(f"u{8 // bits}").ravel()
    return rows[packed].view(info.dtype.numpy)[: info.size].reshape(info.shape)
