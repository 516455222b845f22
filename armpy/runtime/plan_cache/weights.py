"""A file of packed weights, as the backends hold them."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, cast

import attrs
import numpy as np

from armpy.backend import ITensorHandle
from armpy.backend.plan_caching import CachesPlans
from armpy.formats.common.threads import call_in_threads
from armpy.optimizer import Plan
from armpy.runtime.plan_cache.pickling import weights_of
from armpy.runtime.stages import WeightCache
from armpy.tensor import Array, TensorInfo

#: Smaller weights are copied sooner than their memory's address is found.
_LEAST_BYTES_IN_PLACE = 256 << 10


class DamagedWeightsError(Exception):
    """The file has gone, or does not hold what its plan expects."""


#: For each constant's key: where its bytes start in the file, and their checksum.
Places = dict[bytes, tuple[int, int]]


def write_weights(file: BinaryIO, plan: Plan, weights: WeightCache) -> Places:
    """A loaded plan's weights are read back from its backends, which spares packing them again."""
    places = {}
    for constant, held in weights_of(plan).items():
        if constant.key not in places:
            data = weights.handle_for(*held).read().reshape(-1).view(np.uint8).data
            places[constant.key] = file.tell(), zlib.crc32(data)
            file.write(data)
    return places


@attrs.frozen
class WeightsFile:
    path: Path
    places: Places

    def read(self, key: bytes, info: TensorInfo) -> Array:
        data = np.empty(info.nbytes, np.uint8)
        self._read_into(key, data)
        return data.view(info.dtype.numpy).reshape(info.shape)

    def preload(self, plan: Plan, weights: WeightCache) -> Sequence[ITensorHandle]:
        """Read large weights straight into their backends' memory, where that is the host's.

        Gives their handles, which the caller keeps until the plan has them.
        """
        handles, reads = [], []
        distinct = {constant.key: held for constant, held in weights_of(plan).items()}
        for key, (tensor, backend) in distinct.items():
            is_large = tensor.info.nbytes >= _LEAST_BYTES_IN_PLACE
            if is_large and (found := cast(CachesPlans, backend).allocate_on_host(tensor.info)):
                handle, memory = found
                handles.append((tensor, backend, handle))
                reads.append(functools.partial(self._read_into, key, memory, handle))
        call_in_threads(reads)  # they provide new pages side by side, which takes most of the time
        return [weights.add(*each) for each in handles]

    def _read_into(self, key: bytes, data: Array, owner: object = None) -> None:
        """Holding `owner` keeps the memory alive, even if Ctrl-C leaves this thread behind."""
        offset, checksum = self.places[key]
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                count = file.readinto(data.data)
        except OSError as error:
            raise DamagedWeightsError(str(error)) from None
        if count != data.size or zlib.crc32(data.data) != checksum:
            raise DamagedWeightsError(f"{self.path} is damaged")
