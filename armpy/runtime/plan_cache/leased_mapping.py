"""A mapping of a file that nobody can change or cut short under its readers. For Linux only."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from pathlib import Path

import numpy as np

from armpy.formats.common.leases import Lease

_MOVE_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED
_FAILED = ctypes.c_void_p(-1).value


class LeasedMapping(mmap.mmap):
    """Before a writer gets at the file, a copy in memory takes the place of the file's pages."""

    lease: Lease
    _lock: threading.Lock
    _is_on_file: bool

    @classmethod
    def of(cls, path: Path, offset: int, length: int) -> LeasedMapping | None:
        """None if the file can have no lease. Raises OSError, or ValueError if it is too short."""
        with path.open("rb") as file:
            mapping = cls(file.fileno(), length, access=mmap.ACCESS_COPY, offset=offset)
            mapping._lock, mapping._is_on_file = threading.Lock(), False
            # Opened anew, or the mapping would carry the lease into a forked child.
            descriptor = os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
        with mapping._lock:
            mapping.lease = Lease(descriptor, mapping._give_way)
            is_whole = os.fstat(descriptor).st_size >= offset + length
            mapping._is_on_file = is_whole and mapping.lease.is_undisturbed
            return mapping if mapping._is_on_file else None

    def _give_way(self) -> None:
        with self._lock:
            if self._is_on_file:
                self._is_on_file = False
                _replace_by_copy(np.frombuffer(self, np.uint8).ctypes.data, len(self))
            self.lease.release()


def _replace_by_copy(address: int, length: int) -> None:
    """The pages are exchanged in one step, so a kernel may be reading them meanwhile."""
    system, size = ctypes.CDLL(None), ctypes.c_size_t(length)
    system.mmap.restype = ctypes.c_void_p
    access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    copy = ctypes.c_void_p(system.mmap(None, size, access, kind, -1, ctypes.c_long(0)))
    if copy.value != _FAILED:
        ctypes.memmove(copy, address, length)
        system.mremap(copy, size, size, _MOVE_TO_ADDRESS, ctypes.c_void_p(address))
