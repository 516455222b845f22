"""A file of packed weights, as the backends hold them."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from armpy.tensor import Array, TensorInfo

#: For each constant's key: where its bytes start in the file, and their checksum.
Places = dict[bytes, tuple[int, int]]


class DamagedWeightsError(Exception):
    """The file has gone, or does not hold what its plan expects."""


def write_weights(file: BinaryIO, values: Iterable[tuple[bytes, Array]]) -> Places:
    places = {}
    for key, value in values:
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        places[key] = file.tell(), zlib.crc32(data)
        file.write(data)
    return places


def read_weights(path: Path, place: tuple[int, int], info: TensorInfo) -> Array:
    offset, checksum = place
    data = np.empty(info.nbytes, np.uint8)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            count = file.readinto(data.data)
    except OSError as error:
        raise DamagedWeightsError(str(error)) from None
    if count != data.size or zlib.crc32(data.data) != checksum:
        raise DamagedWeightsError(f"{path} is damaged")
    return data.view(info.dtype.numpy).reshape(info.shape)
