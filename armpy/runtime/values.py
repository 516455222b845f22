"""The values that pass between stages, loops and runs: arrays, or tensors in a backend's memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.backend import IBackend, ITensorHandle
from armpy.backend.handles import HostTensorHandle
from armpy.layers.control.sequences import check_length
from armpy.layers.control.values import OPTIONAL, Containers
from armpy.tensor import Array, Shape, TensorInfo, check_total_bytes


@attrs.frozen(eq=False)
class DeviceValue:
    """A tensor in a backend's memory. It stands in for an array, and is read only if need be."""

    handle: ITensorHandle
    shape: Shape
    dtype: np.dtype[Any]
    #: The backend whose memory this is. None for a caller's own array.
    backend: IBackend | None = None
    #: Whether it is a cache that its stage appends to in place, and so outlasts the next run.
    is_cache: bool = False

    @classmethod
    def of(
        cls, handle: ITensorHandle, backend: IBackend | None = None, is_cache: bool = False
    ) -> DeviceValue:
        return cls(handle, handle.info.shape, handle.info.dtype.numpy, backend, is_cache)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.handle.read()


class FreshHandle(HostTensorHandle):
    """A new array that a run has filled. Its first reader gets the array itself, and not a copy."""

    _is_taken = False

    def read(self) -> Array:
        was_taken, self._is_taken = self._is_taken, True
        return self.array.copy() if was_taken else self.array


@attrs.frozen(eq=False)
class HostList:
    """A sequence, or an optional value as a list of at most one item.

    To a plan it looks like a vector, with the list's length and the type of its tensors.
    """

    items: tuple[Array | HostList, ...]
    dtype: np.dtype[Any]
    containers: Containers
    nbytes: int

    @classmethod
    def of(
        cls, items: Sequence[Array | HostList], dtype: np.dtype[Any], containers: Containers
    ) -> HostList:
        check_list(len(items), nbytes := sum(each.nbytes for each in items))
        return cls(tuple(items), dtype, containers, nbytes)

    @property
    def shape(self) -> Shape:
        return (len(self.items),)

    def copy(self) -> Any:
        """What callers get, in new arrays: a list, or an optional value's item or None."""
        copies = [each.copy() for each in self.items]
        return next(iter(copies), None) if self.containers[0] == OPTIONAL else copies


#: An array is contiguous, and nobody changes it.
Value = Array | DeviceValue | HostList


def check_list(length: int, nbytes: int) -> None:
    check_length(length)
    check_total_bytes(nbytes, "a sequence's tensors")


def is_on_backend(value: Value) -> bool:
    """Whether the value lies in memory that no caller can write."""
    return isinstance(value, DeviceValue) and value.backend is not None


def to_array(value: Value) -> Array:
    """A new array with the value's elements. A list gives what `HostList.copy` does."""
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
