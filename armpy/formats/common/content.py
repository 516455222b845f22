"""The bytes of a model's files. A large file stays open, and its weights are read when needed.

The file is read, never mapped: a mapped file that someone truncates kills the process.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import time
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from armpy.errors import ModelError
from armpy.formats.common.packed_integers import Unpacked, packed_bytes, unpack
from armpy.network import Constant
from armpy.tensor import Array, DataType, TensorInfo

#: A smaller file is read whole, and closed.
LARGE_FILE_BYTES = 16 << 20
#: A smaller tensor is read at once, even from a large file.
LARGE_TENSOR_BYTES = 64 << 10
_CHUNK_BYTES = 256 << 10
_SAMPLE_BYTES = 256
#: Some file systems give the same time to all changes within this many nanoseconds.
_CLOCK_STEP = 2 * 10**9


class Content:
    """A file's bytes, in memory."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    @staticmethod
    def of(content: Content | bytes) -> Content:
        return content if isinstance(content, Content) else Content(content)

    @staticmethod
    def at(path: Path) -> Content:
        # Windows, which has no `preadv`, would also refuse to delete an open file.
        if hasattr(os, "preadv") and path.is_file() and path.stat().st_size >= LARGE_FILE_BYTES:
            return _OpenFile(path)
        return Content(path.read_bytes())

    def peek(self, offset: int, length: int) -> bytes:
        """Up to so many bytes, for a parser. Once the model is loaded, use `read` instead."""
        return self._data[offset : offset + length]

    def keep(self, offset: int, length: int) -> None:
        """Declare, while the model is being loaded, that these bytes may be read later."""

    def read(self, offset: int, length: int) -> Array:
        """Bytes that were kept, as they were then. They must not be changed."""
        return np.frombuffer(self._data, np.uint8, length, offset)

    def constant(self, offset: int, info: TensorInfo, bits: int = 0) -> Constant:
        """The tensor at an offset. With `bits`, its elements are packed into 2 or 4 bits each."""
        if not bits:
            return self._plain_constant(offset, info)
        packed = self.constant(offset, TensorInfo([packed_bytes(info.size, bits)], DataType.UINT8))
        recipe = f"unpack {bits} {info.dtype} {info.shape}"
        return Constant(lambda x: unpack(x, bits, info), [packed], lambda: recipe, Unpacked(bits))

    def _plain_constant(self, offset: int, info: TensorInfo) -> Constant:
        return Constant(lambda: _as_tensor(self.read(offset, info.nbytes), info))


class _OpenFile(Content):
    """Renaming, replacing or deleting the file does no harm, and writing into it is noticed."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path.absolute(), os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._stamp: tuple[int, ...] | None = self._current_stamp()
        self.size, _, changed = self._stamp
        if time.time_ns() - changed < _CLOCK_STEP:
            self._stamp = None  # the next change might not show in it
        self._checksums: dict[int, int] = {}
        #: The offset of the first tensor that has each length and sample of bytes.
        self._firsts: dict[tuple[int, bytes], int] = {}
        self._name = secrets.token_hex(16)

    def __reduce__(self) -> tuple[Any, ...]:
        return Content, (self.read(0, self.size).tobytes(),)

    def _current_stamp(self) -> tuple[int, ...]:
        status = os.fstat(self._file)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def peek(self, offset: int, length: int) -> bytes:
        length = max(min(length, self.size - offset), 0)
        with self._reporting():
            data = os.pread(self._file, length, offset)
        return data if len(data) == length else self._unchecked(offset, length).tobytes()

    def keep(self, offset: int, length: int) -> None:
        for chunk in _chunks(offset, length):
            if chunk not in self._checksums:
                self._checksums[chunk] = zlib.crc32(self.peek(chunk * _CHUNK_BYTES, _CHUNK_BYTES))

    def read(self, offset: int, length: int) -> Array:
        if self._stamp:
            data = self._unchecked(offset, length)
            with self._reporting():
                if self._current_stamp() == self._stamp:
                    return data
            self._stamp = None
        # Deleting or touching the file changes its stamp too, so the content decides.
        chunks = _chunks(offset, length)
        start = chunks.start * _CHUNK_BYTES
        data = self._unchecked(start, min(chunks.stop * _CHUNK_BYTES, self.size) - start)
        for chunk in chunks:
            part = data[chunk * _CHUNK_BYTES - start :][:_CHUNK_BYTES]
            if zlib.crc32(part.data) != self._checksums[chunk]:
                raise self._changed()
        data = data[offset - start :][:length]
        return data if length >= LARGE_TENSOR_BYTES else data.copy()

    def _plain_constant(self, offset: int, info: TensorInfo) -> Constant:
        length = info.nbytes
        if length < LARGE_TENSOR_BYTES:
            return Constant.of(_as_tensor(self._unchecked(offset, length), info))
        offset = self._first_place(offset, length)
        self.keep(offset, length)
        recipe = f"{self._name} {offset} {info.dtype} {info.shape}"  # which spares a hash
        return Constant(lambda: _as_tensor(self.read(offset, length), info), recipe=lambda: recipe)

    def _first_place(self, offset: int, length: int) -> int:
        """Where an earlier tensor has the same bytes, as tied weights may; or else `offset`."""
        sample = self.peek(offset, _SAMPLE_BYTES) + self.peek(offset + length // 2, _SAMPLE_BYTES)
        first = self._firsts.setdefault((length, sample), offset)
        for start in range(0, length if first != offset else 0, _CHUNK_BYTES):
            count = min(_CHUNK_BYTES, length - start)
            if self.peek(first + start, count) != self.peek(offset + start, count):
                return offset
        return first

    def _unchecked(self, offset: int, length: int) -> Array:
        data, done = np.empty(length, np.uint8), 0
        with self._reporting():
            while done < length:  # one call reads at most 2 GiB
                if not (count := os.preadv(self._file, [data[done:].data], offset + done)):
                    raise self._changed()
                done += count
        return data

    def _changed(self) -> ModelError:
        return ModelError(f"{self._path} was overwritten after the model was loaded; load it again")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(f"cannot read {self._path}: {error.strerror}") from None


def _chunks(offset: int, length: int) -> range:
    return range(offset // _CHUNK_BYTES, -(-(offset + length) // _CHUNK_BYTES))


def _as_tensor(data: Array, info: TensorInfo) -> Array:
    """A view of the bytes. They are copied only if they are misaligned."""
    return np.require(data.view(info.dtype.numpy), None, "A").reshape(info.shape)
