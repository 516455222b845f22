"""The bytes of a file: a header, blocks of data, a JSON manifest and a checksum."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from armpy.errors import ModelError, UnsupportedError
from armpy.files import Source, check_replaceable, replacing
from armpy.formats.common.content import Content
from armpy.formats.file_kinds import SAVED_MAGIC
from armpy.tensor import Array

VERSION = 3
#: A file with one of these suffixes would be taken for another kind of model.
_OTHER_FORMATS = {
    ".onnx",
    ".ort",
    ".tflite",
    ".lite",
    ".pb",
    ".pt",
    ".pth",
    ".h5",
    ".keras",
    ".gguf",
    ".safetensors",
}
_HEADER = struct.Struct("<8sI")  # the magic and the version
_MANIFEST_OFFSET = struct.Struct("<Q")
_CHECKSUM_BYTES = 32
_ALIGNMENT = 64
_HASHED_AT_ONCE = 1 << 20

#: A block's offset in the file, and its length.
Block = tuple[int, int]


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._checksum = file, hashlib.sha256()
        self._blocks: dict[bytes, Block] = {}
        self._write(_HEADER.pack(SAVED_MAGIC, VERSION))

    def add_block(self, data: bytes) -> Block:
        """Write the data, unless the file has it already."""
        key = hashlib.sha256(data).digest()
        if key not in self._blocks:
            self._write(bytes(-self._file.tell() % _ALIGNMENT))
            self._blocks[key] = (self._file.tell(), len(data))
            self._write(data)
        return self._blocks[key]

    def finish(self, manifest: Any) -> None:
        offset = self._file.tell()
        self._write(json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode())
        self._write(_MANIFEST_OFFSET.pack(offset))
        self._file.write(self._checksum.digest())

    def _write(self, data: bytes) -> None:
        self._checksum.update(data)
        self._file.write(data)


@contextlib.contextmanager
def writing(
    path: str | os.PathLike[str], copy_of: Sequence[Source] = (), also_read: Sequence[Source] = ()
) -> Iterator[Writer]:
    """Write a new file. An older one at `path` stays until the new one is complete."""
    try:
        check_replaceable(path, [*also_read, *copy_of])
        if (suffix := Path(path).suffix).casefold() in _OTHER_FORMATS:
            raise ModelError(f"cannot write {path}: it would be a .armpy file, not a {suffix} file")
        with replacing(path, copy_of) as file:
            yield Writer(file)
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def blaming_the_file() -> Iterator[None]:
    try:
        yield
    except UnsupportedError as error:
        raise ModelError(str(error)) from None
    except (MemoryError, ModelError):
        raise
    except Exception as error:  # a manifest can be wrong in any way that JSON allows
        raise ModelError(
            f"the file's manifest is invalid, or a newer release wrote it: {error!r:.300}"
        ) from error


class Reader:
    """A file whose version and checksum are in order."""

    def __init__(self, content: Content | bytes) -> None:
        self.content = content = Content.of(content)
        self._end = content.size - _CHECKSUM_BYTES - _MANIFEST_OFFSET.size
        if self._end < _HEADER.size:
            raise ModelError("the file is damaged: it is cut short")
        magic, version = _HEADER.unpack(content.peek(0, _HEADER.size))
        if magic != SAVED_MAGIC:
            raise ModelError("the file is damaged, perhaps by being copied as text")
        if version > VERSION:
            raise ModelError(
                f"the file has format version {version}, which is newer than this armpy's "
                f"version {VERSION}; upgrade armpy, or convert the model again with this one"
            )
        checksum, checked = hashlib.sha256(), content.size - _CHECKSUM_BYTES
        for start in range(0, checked, _HASHED_AT_ONCE):
            checksum.update(content.peek(start, min(_HASHED_AT_ONCE, checked - start)))
        self.checksum = checksum.digest()
        if not version or self.checksum != content.peek(checked, _CHECKSUM_BYTES):
            raise ModelError("the file is damaged or cut short: its checksum does not match")
        [self._manifest_offset] = _MANIFEST_OFFSET.unpack(
            content.peek(self._end, _MANIFEST_OFFSET.size)
        )

    def manifest(self) -> Any:
        start = min(self._manifest_offset, self._end)
        return json.loads(self.content.peek(start, self._end - start))

    def check_block(self, block: Block) -> None:
        offset, length = block
        if offset % _ALIGNMENT or not 0 < offset <= offset + length <= self._manifest_offset:
            raise ValueError(f"the data has no block of {length} bytes at offset {offset}")

    def block(self, block: Block) -> Array:
        self.check_block(block)
        return self.content.read(*block)
