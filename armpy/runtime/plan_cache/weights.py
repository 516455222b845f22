"""A file of packed weights, as the backends hold them."""

from __future__ import annotations

import mmap
import os
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import attrs
import numpy as np

from armpy.tensor import Array, TensorInfo

if TYPE_CHECKING:
    from armpy.runtime.plan_cache.leased_mapping import LeasedMapping

#: A weight of this size starts on a page, and has one of zeros after it, so that it can be mapped.
LEAST_MAPPED_BYTES = 16 << 20
_LARGEST_PAGE = 64 << 10
_CHECKED_AT_ONCE = 4 << 20


class DamagedWeightsError(Exception):
    """The file has gone, or does not hold what its plan expects."""


#: For each constant's key: where its bytes start in the file, and their checksum.
Places = dict[bytes, tuple[int, int]]


def write_weights(
    file: BinaryIO, keys: Iterable[bytes], values_of: Callable[[bytes], Array]
) -> Places:
    places = {}
    for key in keys:
        data = values_of(key).reshape(-1).view(np.uint8).data
        margin = _LARGEST_PAGE if data.nbytes >= LEAST_MAPPED_BYTES else 0
        file.write(bytes(margin and -file.tell() % margin))
        places[key] = file.tell(), zlib.crc32(data)
        file.write(data)
        file.write(bytes(margin))
    return places


@attrs.frozen
class WeightsFile:
    path: Path
    places: Places

    def read(self, key: bytes, info: TensorInfo) -> Array:
        data = np.empty(info.nbytes, np.uint8)
        self.read_into(key, data)
        return data.view(info.dtype.numpy).reshape(info.shape)

    def read_into(self, key: bytes, data: Array) -> None:
        offset, checksum = self.places[key]
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                count = file.readinto(data.data)
        except OSError as error:
            raise DamagedWeightsError(str(error)) from None
        if count != data.size or zlib.crc32(data.data) != checksum:
            raise DamagedWeightsError(f"{self.path} is damaged")

    def mapped(self, key: bytes, nbytes: int) -> LeasedMapping | None:
        """A large weight and the zeros after it, or None if the file cannot be mapped safely."""
        from armpy.runtime.plan_cache.leased_mapping import LeasedMapping  # Windows cannot

        try:
            return LeasedMapping.of(self.path, self.places[key][0], nbytes + _LARGEST_PAGE)
        except (OSError, ValueError):  # reading the weight will explain it
            return None

    def check(self, key: bytes, mapping: LeasedMapping, nbytes: int) -> None:
        """Reads the mapping's file, because reading its pages would make them resident."""
        (offset, checksum), found = self.places[key], 0
        buffer = memoryview(mmap.mmap(-1, _CHECKED_AT_ONCE))  # a thread's heap would keep it
        try:
            for start in range(0, nbytes, len(buffer)):
                piece = buffer[: nbytes - start]
                count = os.preadv(mapping.lease.descriptor, [piece], offset + start)
                found = zlib.crc32(piece[:count], found)
        except OSError as error:
            raise DamagedWeightsError(str(error)) from None
        if found != checksum:
            raise DamagedWeightsError(f"{self.path} is damaged")
