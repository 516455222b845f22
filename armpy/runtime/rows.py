"""Collects the row that each step of a loop gives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from armpy import tensor
from armpy.backend import IBackend, ITensorHandle
from armpy.errors import InvalidLayerError
from armpy.layers.control.values import SEQUENCE
from armpy.runtime.values import DeviceValue, HostList, Value, check_list, to_array
from armpy.tensor import Array, Shape, TensorInfo

_FIRST_CAPACITY_BYTES = 1 << 16


class RowStack:
    """Stacks rows along a new first axis, on the device that the first row is on if it can.

    Args:
        dtype: The rows' type, in case there are none.
        shape: Their shape, in that case.
    """

    def __init__(self, dtype: np.dtype[Any], shape: Shape) -> None:
        self._dtype, self._shape = dtype, shape
        self._count = self._capacity = self._row_bytes = 0
        self._backend: IBackend | None = None
        self._rows: Array | ITensorHandle | None = None

    def append(self, row: Value) -> None:
        if not self._count:
            self._dtype, self._shape = row.dtype, row.shape
            self._row_bytes = math.prod(row.shape) * row.dtype.itemsize
            self._backend = row.backend if isinstance(row, DeviceValue) else None
        elif (row.dtype, row.shape) != (self._dtype, self._shape):
            first, other = TensorInfo(self._shape, self._dtype), TensorInfo(row.shape, row.dtype)
            raise InvalidLayerError(f"step {self._count} gives a row of {other} after {first}")
        if self._count == self._capacity:
            wanted = max(2 * self._count, _FIRST_CAPACITY_BYTES // max(self._row_bytes, 1))
            allowed = tensor.MAX_ELEMENTS // math.prod(filter(None, self._shape))
            self._resize(max(min(wanted, allowed), self._count + 1))  # which checks the limit
        if isinstance(self._rows, ITensorHandle) and not self._copy_on_device(row, self._rows):
            self._backend, self._rows = None, self._rows.read() if self._count else None
            self._resize(self._capacity)
        if isinstance(self._rows, np.ndarray):
            self._rows[self._count] = np.asarray(row)
        self._count += 1

    def finish(self) -> Value:
        if self._rows is None or self._count < self._capacity:
            self._resize(self._count)
        assert self._rows is not None
        if isinstance(self._rows, ITensorHandle):
            return DeviceValue.of(self._rows, self._backend)
        return self._rows

    def _info(self, count: int) -> TensorInfo:
        return TensorInfo((count, *self._shape), self._dtype)

    def _copy_on_device(self, row: Value, rows: ITensorHandle) -> bool:
        offset = self._count * self._row_bytes
        return isinstance(row, DeviceValue) and row.handle.copy_part_to(
            rows, offset, self._row_bytes
        )

    def _resize(self, capacity: int) -> None:
        old, info = self._rows, self._info(capacity)
        if self._backend:
            new = self._backend.create_tensor_handle_factory().create_tensor_handle(info)
            new.allocate()
            if isinstance(old, ITensorHandle):  # it has taken rows, so it can copy parts
                old.copy_part_to(new, 0, self._count * self._row_bytes)
            self._rows = new
        else:
            self._rows = np.empty(info.shape, self._dtype)
            if isinstance(old, np.ndarray):
                self._rows[: self._count] = old[: self._count]
        self._capacity = capacity


class RowList:
    """Collects rows of any shapes in a sequence. It takes the arguments of `RowStack`."""

    def __init__(self, dtype: np.dtype[Any], shape: Shape) -> None:
        self._dtype, self._nbytes = dtype, 0
        self._rows: list[Array] = []

    def append(self, row: Value) -> None:
        self._dtype = row.dtype
        self._nbytes += math.prod(row.shape) * row.dtype.itemsize
        check_list(len(self._rows) + 1, self._nbytes)
        self._rows.append(to_array(row))

    def finish(self) -> Value:
        return HostList(tuple(self._rows), self._dtype, (SEQUENCE,), self._nbytes)
