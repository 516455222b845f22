"""A file of packed weights, as the backends hold them."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

import attrs
import numpy as np

from armpy.tensor import Array, TensorInfo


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
        places[key] = file.tell(), zlib.crc32(data)
        file.write(data)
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
