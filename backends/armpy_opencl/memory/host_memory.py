"""Tensors that the host reads and writes in place, on a device whose buffers are host memory."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from armpy import TensorInfo
from armpy.tensor import Array
from armpy_opencl.cl_api import cl, device_errors, refuse_forked_child
from armpy_opencl.device.device import Device
from armpy_opencl.memory.handles import OpenClMemory, OpenClTensorHandle


class _SharedHandle(OpenClTensorHandle):
    """Copied to and from directly, which saves waking the device's threads for each copy."""

    array: Array

    def write(self, values: Array) -> None:
        self._wait()
        self.array[...] = values

    def read(self) -> Array:
        if self.device.faults.watched:
            return super().read()
        self._wait()
        self.device.faults.check_events()
        return self.array.copy()

    def _wait(self) -> None:
        refuse_forked_child()
        try:
            self.device.queue.finish()
        except cl.Error as error:
            raise self.device.faults.failed_wait(f"compute {self.info}", error) from error


class SharedMemory(OpenClMemory):
    """Arenas that the host reads and writes in place. `address_of` finds a buffer's memory."""

    def __init__(self, device: Device, address_of: Callable[[cl.Buffer], int]) -> None:
        super().__init__(device)
        self._address_of = address_of

    def create_arena(self, nbytes: int) -> Any:
        arena = super().create_arena(nbytes)
        with device_errors("find an arena's address"):
            address = self._address_of(arena.buffer)
        return arena, host_bytes(address, arena.buffer.size)

    def create_view(self, arena: Any, offset: int, info: TensorInfo) -> OpenClTensorHandle:
        handle = _SharedHandle(info, self.device)
        self.move(handle, arena, offset, self.footprint(info))
        handle.array = np.ndarray(info.shape, info.dtype.numpy, arena[1], offset)
        return handle

    def move(self, handle: OpenClTensorHandle, arena: Any, offset: int, nbytes: int) -> None:
        super().move(handle, arena[0], offset, nbytes)


def host_bytes(address: int, nbytes: int) -> Array:
    """An array over a buffer's memory. It does not keep the buffer alive."""
    layout = {"data": (address, False), "shape": (nbytes,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout))
