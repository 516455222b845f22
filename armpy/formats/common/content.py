"""The bytes of a model's files, as they were when it was loaded.

A large file's weights are read only when they are needed, and so from a `StableFile`.
"""

from __future__ import annotations

import contextlib
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from armpy.errors import ModelError
from armpy.formats.common.packed_integers import Unpacked, packed_bytes, unpack
from armpy.network import Constant
from armpy.tensor import Array, DataType, TensorInfo

if TYPE_CHECKING:
    from armpy.formats.common.stable_file import StableFile

#: A smaller file is kept in memory.
LARGE_FILE_BYTES = 16 << 20
#: A smaller tensor is read at once, even from a large file.
LARGE_TENSOR_BYTES = 64 << 10
_CHUNK_BYTES = 256 << 10
_SAMPLE_BYTES = 256


class Content:
    """A file's bytes, in memory.

    Attributes:
        name: Tells a large file's bytes from all others, in the keys of its large tensors.
    """

    name = ""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    @staticmethod
    def of(content: Content | bytes) -> Content:
        return content if isinstance(content, Content) else Content(content)

    @staticmethod
    def at(path: Path) -> Content:
        is_large = path.is_file() and path.stat().st_size >= LARGE_FILE_BYTES
        if is_large and hasattr(os, "preadv"):
            from armpy.formats.common.stable_file import StableFile  # Windows cannot import it

            with contextlib.suppress(OSError):
                return _OnDisk(StableFile(path), path)
        return Content(path.read_bytes())

    @contextlib.contextmanager
    def whole(self) -> Iterator[bytes | mmap.mmap]:
        """All the bytes, for a parser that follows offsets. Unread ones take no memory."""
        yield self._data

    def peek(self, offset: int, length: int) -> bytes:
        """Up to so many bytes, for a parser."""
        return self._data[offset : offset + length]

    def read(self, offset: int, length: int, room: Array | None = None) -> Array:
        """Exactly so many bytes, which may be put in `room`. They must not be changed."""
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


class _OnDisk(Content):
    """The bytes of a large file, which was opened at `path`."""

    def __init__(self, file: StableFile, path: Path) -> None:
        self._file, self._path = file, path.absolute()
        status = file.status
        self.size = status.st_size
        #: The offset of the first tensor that has each length and sample of bytes.
        self._firsts: dict[tuple[int, bytes], int] = {}
        self.name = repr((status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns))

    def __reduce__(self) -> tuple[Any, ...]:
        return Content, (self.peek(0, self.size),)

    @contextlib.contextmanager
    def whole(self) -> Iterator[bytes | mmap.mmap]:
        with self._reporting(), self._file.mapped() as mapping:
            yield mapping

    def peek(self, offset: int, length: int) -> bytes:
        return self.read(offset, max(min(length, self.size - offset), 0)).tobytes()

    def read(self, offset: int, length: int, room: Array | None = None) -> Array:
        data, done = np.empty(length, np.uint8) if room is None else room[:length], 0
        with self._reporting():
            while done < length:  # one call reads at most 2 GiB
                if not (count := self._file.read_into(data[done:].data, offset + done)):
                    raise ModelError(f"{self._path} is cut short")
                done += count
        return data

    def _plain_constant(self, offset: int, info: TensorInfo) -> Constant:
        length = info.nbytes
        if length < LARGE_TENSOR_BYTES:
            return Constant.of(_as_tensor(self.read(offset, length), info))
        offset = self._first_place(offset, length)
        return Constant(
            lambda: _as_tensor(self.read(offset, length), info),
            recipe=lambda: f"{self.name} {offset} {info.dtype} {info.shape}",  # which spares a hash
        )

    def _first_place(self, offset: int, length: int) -> int:
        """Where an earlier tensor has the same bytes, as tied weights may; or else `offset`."""
        sample = self.peek(offset, _SAMPLE_BYTES) + self.peek(offset + length // 2, _SAMPLE_BYTES)
        first = self._firsts.setdefault((length, sample), offset)
        for start in range(0, length if first != offset else 0, _CHUNK_BYTES):
            count = min(_CHUNK_BYTES, length - start)
            if self.peek(first + start, count) != self.peek(offset + start, count):
                return offset
        return first

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(f"cannot read {self._path}: {error.strerror}") from None


def _as_tensor(data: Array, info: TensorInfo) -> Array:
    """A view of the bytes. They are copied only if they are misaligned."""
    return np.require(data.view(info.dtype.numpy), None, "A").reshape(info.shape)
