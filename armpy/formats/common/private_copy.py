"""Copies a file to one that has no name, so that nobody else can change it or cut it short."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from typing import IO

_PIECE_BYTES = 1 << 20


def private_copy(original: int) -> int:
    """The descriptor of a copy: on disk, or failing that in memory. Closing it frees the space."""
    size = os.fstat(original).st_size
    for folder in _folders():
        with contextlib.suppress(OSError):
            if shutil.disk_usage(folder).free >= 2 * size:  # others need some room too
                return _filled(tempfile.TemporaryFile(dir=folder), original, size)
    if not hasattr(os, "memfd_create"):
        raise OSError(errno.ENOSPC, "no folder has room for a copy of it")
    return _filled(os.fdopen(os.memfd_create("armpy"), "wb"), original, size)


def _folders() -> list[str]:
    """/var/tmp comes before /tmp, which many systems keep in memory."""
    return [each for each in (os.environ.get("TMPDIR"), "/var/tmp", "/tmp") if each]


def _filled(copy: IO[bytes], original: int, size: int) -> int:
    done = 0
    with copy:
        # Within one file system Linux copies by itself, and Btrfs and XFS only share the blocks.
        with contextlib.suppress(AttributeError, OSError):
            while count := os.copy_file_range(original, copy.fileno(), size - done, done, done):
                done += count
        copy.seek(done)
        while piece := os.pread(original, _PIECE_BYTES, done):
            done += copy.write(piece)
        copy.flush()
        return os.dup(copy.fileno())
