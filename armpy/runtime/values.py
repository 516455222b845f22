"""The values that pass between stages, loops and runs: arrays, or tensors in a backend's memory."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from armpy.backend import IBackend, ITensorHandle
from armpy.tensor import Array, Shape, TensorInfo


@attrs.frozen(eq=False)
class DeviceValue:
    """A tensor in a backend's memory. It stands in for an array, and is read only if need be."""

    handle: ITensorHandle
    shape: Shape
    dtype: np.dtype[Any]
    #: The backend whose memory this is. None for a caller's own array.
    backend: IBackend | None = None

    @classmethod
    def of(cls, handle: ITensorHandle, backend: IBackend | None = None) -> DeviceValue:
        return cls(handle, handle.info.shape, handle.info.dtype.numpy, backend)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.handle.read()


#: An array is contiguous, and nobody changes it.
Value = Array | DeviceValue


def is_on_backend(value: Value) -> bool:
    """Whether the value lies in memory that no caller can write."""
    return isinstance(value, DeviceValue) and value.backend is not None


def to_array(value: Value) -> Array:
    """A new array with the value's elements."""
    return value.handle.read() if isinstance(value, DeviceValue) else value.copy()


def detached(value: Value, spare: Value | None = None) -> Value:
    """A copy that outlasts the next run of the stage that made the value, on the same backend.

    `spare` is an earlier result of this function that is no longer needed, to reuse its memory.
    """
    if not isinstance(value, DeviceValue) or value.backend is None:
        return to_array(value)
    kind = (value.backend, value.shape, value.dtype)
    if not isinstance(spare, DeviceValue) or (spare.backend, spare.shape, spare.dtype) != kind:
        info = TensorInfo(value.shape, value.dtype, value.handle.info.quantization)
        handle = value.backend.create_tensor_handle_factory().create_tensor_handle(info)
        handle.allocate()
        spare = DeviceValue.of(handle, value.backend)
    if spare is not value:
        value.handle.copy_to(spare.handle)
    return spare
