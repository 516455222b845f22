"""An open file whose bytes stay as they were, whatever is done to it. Not for Windows.

Deleting a file, or renaming another over it, does nothing to those who have it open. That leaves
writing into it. A lease holds a writer back while the bytes move to a private copy, so most files
are never copied. A file that cannot have a lease is copied at once.
"""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from armpy.formats.common.leases import Lease
from armpy.formats.common.private_copy import private_copy


class StableFile:
    """Any thread may read it. Every failure is an OSError.

    Attributes:
        status: That of the original, when it was opened.
    """

    def __init__(self, path: Path) -> None:
        self._locks: dict[int, threading.RLock] = {}
        self._copy: int | None = None
        self._is_mapped = False
        with self._lock:  # a writer may come at any moment
            self._lease = Lease(os.open(path, os.O_RDONLY), self._give_way)
            self.status = os.fstat(self._lease.descriptor)
            self._descriptor()

    @property
    def _lock(self) -> threading.RLock:
        """A forked child gets its own, because a thread of its parent may have held that one's."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def read_into(self, data: memoryview | bytearray, offset: int) -> int:
        """Like `os.preadv`, it may read less than fits."""
        while True:
            source = self._descriptor()
            count = os.preadv(source, [data], offset)
            if source == self._descriptor():  # or else a writer may have got in meanwhile
                return count

    @contextlib.contextmanager
    def mapped(self) -> Iterator[mmap.mmap]:
        """All the bytes. Writers wait for the block's end, since a cut would kill the process."""
        with self._lock:
            mapping = mmap.mmap(self._descriptor(), self.status.st_size, access=mmap.ACCESS_READ)
            self._is_mapped = True
            try:
                yield mapping
            finally:
                self._is_mapped = False

    def _descriptor(self) -> int:
        if self._copy is None and not self._lease.is_undisturbed:
            with self._lock:
                if self._copy is None and not self._is_mapped:
                    self._copy = self._checked_copy()
        return self._lease.descriptor if self._copy is None else self._copy

    def _give_way(self) -> None:
        with self._lock, contextlib.suppress(OSError):  # the next read reports a failure
            self._descriptor()

    def _checked_copy(self) -> int:
        try:
            copy = private_copy(self._lease.descriptor)
        finally:
            has_held = self._lease.release()
        now, then = os.fstat(self._lease.descriptor), self.status
        if not has_held and (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
            os.close(copy)
            raise OSError(errno.ESTALE, "it has changed since it was opened; load the model again")
        weakref.finalize(self, os.close, copy).atexit = False
        return copy
