"""Uses the fact that, on PoCL's processor device, a buffer is host memory that never moves."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from armpy import DataType, TensorInfo
from armpy.errors import DeviceError
from armpy.tensor import Array
from armpy_opencl.device.device import Device
from armpy_opencl.device.driver import cl, device_errors, refuse_forked_child
from armpy_opencl.execute import binding
from armpy_opencl.execute.launch import Buffer, Launch
from armpy_opencl.memory.handles import OpenClMemory, OpenClTensorHandle


def buffer_addresses(device: Device, buffers: Sequence[cl.Buffer]) -> dict[cl.Buffer, int]:
    """Where kernels see these buffers. A mapping would be allowed to give a copy instead."""
    device = device.for_checks()
    found = OpenClTensorHandle(TensorInfo((len(buffers),), DataType.UINT64), device)
    found.allocate()
    arguments = {"memory": Buffer(found), "addresses": Buffer(found, written=True)}
    [bound] = binding.bind(device, [Launch("buffer_address", {}, arguments, {"slot": 0}, 1, True)])
    events = device.faults.events[id(found)] = []
    for slot, buffer in enumerate(buffers):
        bound.kernel.set_arg(1, buffer)
        bound.kernel.set_arg(3, np.int32(slot))
        events.append(cl.enqueue_nd_range_kernel(device.queue, bound.kernel, (1,), (1,)))
    return dict(zip(buffers, found.read().tolist(), strict=True))


@functools.cache
def finds_addresses(device: Device) -> bool:
    """Whether buffers have addresses. A wrong one would make the host write to foreign memory."""
    if not device.target.runs_on_host:
        return False
    memory = OpenClMemory(device.for_checks())
    try:
        arena, offset = memory.create_arena(4 * memory.alignment), memory.alignment
        view = memory.create_view(arena, offset, TensorInfo((1,)))
        start, inside = buffer_addresses(device, [arena.buffer, view.buffer]).values()
        problem = "" if inside - start == offset else "gives wrong values"
    except DeviceError as error:
        problem = f"cannot be used: {error}"
    if problem:
        logging.getLogger("armpy").warning("GpuAcc is slower, as its address kernel %s", problem)
    return not problem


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
    """Arenas that the host reads and writes in place."""

    def create_arena(self, nbytes: int) -> Any:
        arena = super().create_arena(nbytes)
        with device_errors("find an arena's address"):
            [address] = buffer_addresses(self.device, [arena.buffer]).values()
        layout = {"data": (address, False), "shape": (arena.buffer.size,), "typestr": "|u1"}
        return arena, np.asarray(SimpleNamespace(__array_interface__={**layout, "version": 3}))

    def create_view(self, arena: Any, offset: int, info: TensorInfo) -> OpenClTensorHandle:
        on_device, on_host = arena
        handle = _SharedHandle(info, self.device)
        self.place(handle, on_device, offset)
        handle.array = np.ndarray(info.shape, info.dtype.numpy, on_host, offset)
        return handle
