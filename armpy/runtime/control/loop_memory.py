"""Where a loop keeps what its steps give: copies of the carried values, and the rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy import tensor
from armpy.backend import IBackend, IMemoryManager, ITensorHandle
from armpy.errors import InvalidLayerError
from armpy.layers.control.values import SEQUENCE
from armpy.runtime.values import DeviceValue, HostList, Value, check_list, detached, to_array
from armpy.tensor import Array, Shape, TensorInfo

#: A block is at least this large, and is given up once it is this many times what is needed.
_LEAST_BYTES, _MOST_WASTE = 1 << 16, 8


class _Block:
    """A backend's memory for one tensor at a time, with room for it to double."""

    def __init__(self, backend: IBackend, manager: IMemoryManager, info: TensorInfo) -> None:
        self.backend, self._manager = backend, manager
        wanted = max(2 * manager.aligned_footprint(info), _LEAST_BYTES)
        self._nbytes = min(wanted, manager.largest_arena)
        self._arena = manager.create_arena(self._nbytes)

    @classmethod
    def beside(cls, value: Value, info: TensorInfo) -> _Block | None:
        """A block on the value's backend, if it has one that can hold such a tensor."""
        backend = value.backend if isinstance(value, DeviceValue) else None
        manager = backend and backend.create_memory_manager()
        return cls(backend, manager, info) if backend and manager and manager.holds(info) else None

    def holds(self, info: TensorInfo) -> bool:
        return self._manager.aligned_footprint(info) <= self._nbytes

    def suits(self, info: TensorInfo) -> bool:
        return self.holds(info) and self._nbytes <= _MOST_WASTE * max(info.nbytes, _LEAST_BYTES)

    def view(self, info: TensorInfo) -> DeviceValue:
        return DeviceValue.of(self._manager.create_view(self._arena, 0, info), self.backend)


class CarriedCopy:
    """Keeps one value at a time safe from the next run of the body that gave it."""

    def __init__(self) -> None:
        self._block: _Block | None = None
        self._copy: DeviceValue | None = None

    def of(self, value: Value) -> Value:
        if not isinstance(value, DeviceValue):
            return value
        copy, kind = self._copy, (value.backend, value.shape, value.dtype)
        if copy is None or (copy.backend, copy.shape, copy.dtype) != kind:
            info = TensorInfo(value.shape, value.dtype, value.handle.info.quantization)
            block, self._copy = self._block, None
            if not (block and block.backend is value.backend and block.suits(info)):
                block = self._block = _Block.beside(value, info)
            if block is None:
                return detached(value)
            copy = self._copy = block.view(info)
        value.handle.copy_to(copy.handle)
        return copy


class RowStack:
    """Stacks rows along a new first axis, on their own device if that can copy parts of tensors."""

    def __init__(self) -> None:
        #: It outlasts a run, because memory is slow to get.
        self._block: _Block | None = None
        self._finished: _Block | None = None
        self._is_on_host = False

    def start(self, dtype: np.dtype[Any], shape: Shape) -> None:
        """Begin a run. The arguments describe the rows in case there are none."""
        self._dtype, self._shape = dtype, shape
        self._count = self._capacity = self._row_bytes = 0
        self._rows: Array | ITensorHandle = np.empty(0)

    def append(self, row: Value) -> None:
        if not self._count:
            self._dtype, self._shape = row.dtype, row.shape
            self._row_bytes = math.prod(row.shape) * row.dtype.itemsize
        elif (row.dtype, row.shape) != (self._dtype, self._shape):
            first, other = TensorInfo(self._shape, self._dtype), TensorInfo(row.shape, row.dtype)
            raise InvalidLayerError(f"step {self._count} gives a row of {other} after {first}")
        if self._count == self._capacity:
            self._grow(row)
        if isinstance(self._rows, ITensorHandle) and not self._copy_on_device(row, self._rows):
            self._is_on_host = True
            self._grow(row)
        if isinstance(self._rows, np.ndarray):
            self._rows[self._count] = np.asarray(row)
        self._count += 1

    def finish(self) -> Value:
        info, block = self._info(self._count), self._block
        if isinstance(self._rows, np.ndarray):
            return self._rows[: self._count] if self._count else np.empty(info.shape, self._dtype)
        assert block is not None
        self._block = block if block.suits(info) else None
        self._finished = block  # the result lies in it
        return block.view(info)

    def _info(self, count: int) -> TensorInfo:
        """This checks the limit on a tensor's elements."""
        return TensorInfo((count, *self._shape), self._dtype)

    def _copy_on_device(self, row: Value, rows: ITensorHandle) -> bool:
        offset, nbytes = self._count * self._row_bytes, self._row_bytes
        return isinstance(row, DeviceValue) and row.handle.copy_part_to(rows, offset, nbytes)

    def _grow(self, row: Value) -> None:
        allowed = tensor.MAX_ELEMENTS // math.prod(filter(None, self._shape))
        wanted = max(2 * self._count, _LEAST_BYTES // max(self._row_bytes, 1))
        info = self._info(max(min(wanted, allowed), self._count + 1))
        old, old_block = self._rows, self._block
        if old_block and old_block.backend is not getattr(row, "backend", None):
            self._is_on_host = True
        if self._is_on_host or not (old_block and old_block.holds(info)):
            self._block = None if self._is_on_host else _Block.beside(row, info)
        if self._block and (not self._count or isinstance(old, ITensorHandle)):
            self._rows = rows = self._block.view(info).handle
            if isinstance(old, ITensorHandle) and self._block is not old_block:
                old.copy_part_to(rows, 0, self._count * self._row_bytes)
        else:
            self._rows = np.empty(info.shape, self._dtype)
            if self._count:
                earlier = old.read() if isinstance(old, ITensorHandle) else old
                self._rows[: self._count] = earlier[: self._count]
        self._capacity = info.shape[0]


class RowList:
    """Collects rows of any shapes in a sequence. It has the methods of `RowStack`."""

    def start(self, dtype: np.dtype[Any], shape: Shape) -> None:
        self._dtype, self._nbytes = dtype, 0
        self._rows: list[Array] = []

    def append(self, row: Value) -> None:
        self._dtype = row.dtype
        self._nbytes += math.prod(row.shape) * row.dtype.itemsize
        check_list(len(self._rows) + 1, self._nbytes)
        self._rows.append(to_array(row))

    def finish(self) -> Value:
        rows, self._rows = tuple(self._rows), []
        return HostList(rows, self._dtype, (SEQUENCE,), self._nbytes)
