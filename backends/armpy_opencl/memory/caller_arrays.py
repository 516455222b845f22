"""A caller's pyopencl arrays as handles, which runs copy to and from on the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy import InputError, ITensorHandle, TensorInfo
from armpy.tensor import Array
from armpy_opencl.cl_api import cl, device_error, device_errors
from armpy_opencl.device.device import Device


class CallerArray(ITensorHandle):
    """A contiguous pyopencl array, which may start anywhere in its buffer."""

    def __init__(self, array: Any, what: str, device: Device) -> None:
        if array.context != device.context:
            raise InputError(
                f"{what} belongs to another OpenCL context; "
                "create it on the backend's `queue`, or pass its .get()"
            )
        if not array.flags.c_contiguous:
            raise InputError(f"{what} is a strided pyopencl array; it must be C-contiguous")
        if array.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
            raise InputError(f"{what} lies in shared virtual memory; it must lie in a buffer")
        if not array.dtype.isnative:
            raise InputError(f"{what} does not have the machine's byte order")
        super().__init__(TensorInfo(array.shape, array.dtype))
        self.device, self.root, self.offset = device, array.base_data, array.offset
        self.is_allocated, self.version = True, 1
        with device_errors(f"wait for {what}"):
            array.finish()
            if array.queue is not None and array.queue != device.queue:
                array.queue.finish()

    def reserve(self) -> None:
        """The caller has allocated the memory."""

    def write(self, values: Array) -> None:
        if values.size:
            data = values.reshape(-1).view(np.uint8)
            with device_errors(f"write {self.info}"):
                cl.enqueue_copy(self.device.queue, self.root, data, dst_offset=self.offset)

    def read(self) -> Array:
        values = np.empty(self.info.shape, self.info.dtype.numpy)
        if values.size:
            data = values.reshape(-1).view(np.uint8)
            with device_errors(f"read {self.info}"):
                cl.enqueue_copy(self.device.queue, data, self.root, src_offset=self.offset)
        return values

    def copy_to(self, target: ITensorHandle) -> None:
        if getattr(target, "device", None) is self.device:
            copy_on_device(self, target)
        else:
            super().copy_to(target)


def copy_on_device(source: Any, target: Any, start: int = 0, nbytes: int | None = None) -> None:
    """Enqueue a copy between two handles of one device, which have a `root` and an `offset`.

    It copies all of the source, or its first `nbytes`, to `start` bytes into the target.
    """
    if nbytes := source.info.nbytes if nbytes is None else nbytes:
        device = source.device
        offsets = {"src_offset": source.offset, "dst_offset": target.offset + start}
        try:
            device.faults.events[id(target)] = [
                cl.enqueue_copy(
                    device.queue, target.root, source.root, byte_count=nbytes, **offsets
                )
            ]
        except cl.Error as error:
            raise device_error(f"copy {source.info}", error) from error
