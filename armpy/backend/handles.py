"""Tensor handles: a backend's memory for one tensor."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np
import numpy.typing as npt

from armpy.backend.arrays import conform
from armpy.errors import LifecycleError
from armpy.tensor import Array, TensorInfo


class ITensorHandle(abc.ABC):
    """Holds one tensor. A subclass supplies `reserve`, `write` and `read`; the checks are here."""

    def __init__(self, info: TensorInfo) -> None:
        self.info = info
        self.is_allocated = False
        #: How often the contents have been set, by a copy or by a workload.
        self.version = 0

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.info}>"

    def allocate(self) -> None:
        """Give the handle memory. A second call does nothing."""
        if not self.is_allocated:
            self.reserve()
            self.is_allocated = True

    def copy_from(self, values: npt.ArrayLike) -> None:
        """Copy an array of the handle's shape in. A Boolean handle also takes raw uint8 bytes."""
        self._require_memory("copy_from")
        self.write(conform(values, self.info.dtype, "the array", self.info.shape))
        self.version += 1

    def to_numpy(self) -> Array:
        """Wait for the workloads that write this tensor, and return a copy of it."""
        self._require_memory("to_numpy")
        if not self.version:
            raise LifecycleError(
                f"{self} holds nothing yet: call execute() on the workload that writes it, "
                "or copy_from(), before to_numpy()"
            )
        return self.read()

    def copy_to(self, target: ITensorHandle) -> None:
        """Give a handle of the same shape and type these contents. An override may spare the host.

        A copy to a handle from `wrap_array` is complete when this returns.
        """
        target.write(self.read())

    def _require_memory(self, step: str) -> None:
        if not self.is_allocated:
            raise LifecycleError(f"{self} has no memory: call allocate() before {step}()")

    @abc.abstractmethod
    def reserve(self) -> None:
        """Obtain memory."""

    @abc.abstractmethod
    def write(self, values: Array) -> None:
        """Store a contiguous array of the right shape and type, which the caller may then reuse."""

    @abc.abstractmethod
    def read(self) -> Array:
        """Return the contents as a new array."""


class ITensorHandleFactory(abc.ABC):
    """Creates the handles that a backend's workloads read and write."""

    @abc.abstractmethod
    def create_tensor_handle(self, info: TensorInfo) -> ITensorHandle:
        """A handle without memory."""

    def wrap_array(self, array: object, what: str) -> ITensorHandle | None:
        """A handle over a caller's array on this backend's device, or None for any other object.

        If the array is of the right kind but cannot be used, raise InputError and name `what`.
        """
        return None


class IMemoryManager(abc.ABC):
    """Lets tensors whose lifetimes do not overlap share memory."""

    #: Offsets are multiples of this many bytes.
    alignment = 64
    #: The largest arena, in bytes.
    largest_arena = 1 << 40

    def footprint(self, info: TensorInfo) -> int:
        """The bytes that a tensor takes up in an arena."""
        return info.nbytes

    def aligned_footprint(self, info: TensorInfo) -> int:
        """The footprint in whole units of the alignment, of which a tensor takes at least one."""
        return max(-(-self.footprint(info) // self.alignment), 1) * self.alignment

    def holds(self, info: TensorInfo) -> bool:
        """Whether the largest arena has room for the tensor."""
        return self.aligned_footprint(info) <= self.largest_arena

    @abc.abstractmethod
    def create_arena(self, nbytes: int) -> Any:
        """A block of memory, for `create_view` alone to interpret."""

    @abc.abstractmethod
    def create_view(self, arena: Any, offset: int, info: TensorInfo) -> ITensorHandle:
        """An allocated handle that lives in the arena."""


class HostTensorHandle(ITensorHandle):
    """A tensor in host memory, which workloads reach as `array` once it is allocated."""

    array: Array

    @classmethod
    def over(cls, array: Array, info: TensorInfo) -> HostTensorHandle:
        """A handle whose memory and contents are this array."""
        handle = cls(info)
        handle.array, handle.is_allocated, handle.version = array, True, 1
        return handle

    def reserve(self) -> None:
        self.array = np.empty(self.info.shape, self.info.dtype.numpy)

    def write(self, values: Array) -> None:
        self.array[...] = values

    def read(self) -> Array:
        return self.array.copy()

    def copy_to(self, target: ITensorHandle) -> None:
        target.write(np.asarray(self.array, order="C"))


class HostMemory(ITensorHandleFactory, IMemoryManager):
    """Handles and arenas in host memory: the default of every backend."""

    def create_tensor_handle(self, info: TensorInfo) -> HostTensorHandle:
        return HostTensorHandle(info)

    def create_arena(self, nbytes: int) -> Array:
        return np.empty(nbytes, np.uint8)

    def create_view(self, arena: Array, offset: int, info: TensorInfo) -> HostTensorHandle:
        view = arena[offset : offset + info.nbytes].view(info.dtype.numpy)
        return HostTensorHandle.over(view.reshape(info.shape), info)
