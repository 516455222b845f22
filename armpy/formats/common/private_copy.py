"""Copies a file to one that has no name, so that nobody else can change it or cut it short."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import IO

_PIECE_BYTES = 1 << 20


def private_copy(path: Path) -> int | None:
    """The copy's descriptor, or None if no folder can take it. Closing that frees the space."""
    with path.open("rb", buffering=0) as original:
        size = os.fstat(original.fileno()).st_size
        for folder in _folders():
            with contextlib.suppress(OSError):
                if shutil.disk_usage(folder).free < 2 * size:  # others need some room too
                    continue
                with tempfile.TemporaryFile(dir=folder) as copy:
                    _copy(original, copy, size)
                    return os.dup(copy.fileno())
    return None


def _folders() -> list[str]:
    """/var/tmp comes before /tmp, which many systems keep in memory."""
    return [each for each in (os.environ.get("TMPDIR"), "/var/tmp", "/tmp") if each]


def _copy(original: IO[bytes], copy: IO[bytes], size: int) -> None:
    done = 0
    # Within one file system Linux copies by itself, and Btrfs, XFS and ZFS only share the blocks.
    with contextlib.suppress(AttributeError, OSError):
        while count := os.copy_file_range(
            original.fileno(), copy.fileno(), size - done, done, done
        ):
            done += count
    original.seek(done)
    copy.seek(done)
    shutil.copyfileobj(original, copy, _PIECE_BYTES)
    copy.flush()
