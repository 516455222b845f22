"""Puts a large model's weights in huge pages, on a device whose buffers are the host's memory.

Weights that no cache holds are read from memory in every run. In pages of 4 KiB, translating their
addresses takes about a sixth of that time. Most tensors are smaller than a huge page, so they are
laid end to end in slabs.
"""

from __future__ import annotations

import ctypes
import mmap
import threading
import weakref
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from armpy_opencl.c_library import system
from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.device.device import Device

#: Only the part of a slab that has been written takes memory.
_SLAB_BYTES = 128 << 20
#: So many bytes of constants get ordinary buffers first. A small model stays in the caches, and
#: should not be rounded up to a huge page.
_FIRST_BYTES = 4 << 20
#: A smaller constant is often a table that one plan has to itself. It would keep its slab alive.
_LEAST_BYTES = 16 << 10


@attrs.define
class Slab:
    """A buffer that is freed when the last tensor in it is."""

    buffer: cl.Buffer
    address: int
    used: int = 0

    def advise_unused(self, advice: int) -> None:
        """Tell the system how to treat the whole pages that hold no tensor. It may not listen."""
        start, end = self.address + self.used, self.address + self.buffer.size
        start, end = start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE
        if start < end:
            system().madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)


class HugePages:
    """Hands out the room in slabs. `allocate` makes a buffer of so many bytes."""

    def __init__(
        self, device: Device, allocate: Callable[[int], cl.Buffer], alignment: int
    ) -> None:
        self._device, self._allocate, self._alignment = device, allocate, alignment
        self._latest: Callable[[], Slab | None] = lambda: None
        self._seen_bytes, self._lock = 0, threading.Lock()

    def place(self, nbytes: int) -> tuple[Slab, int] | None:
        """A slab and an offset for a constant, or None if it is to have a buffer of its own."""
        has_pages = self._device.target.runs_on_host and hasattr(mmap, "MADV_HUGEPAGE")
        if not has_pages or nbytes < _LEAST_BYTES:
            return None
        with self._lock:
            self._seen_bytes += nbytes
            if self._seen_bytes <= _FIRST_BYTES:
                return None
            slab = self._latest()
            if slab is None or slab.used + nbytes > slab.buffer.size:
                size = min(_SLAB_BYTES, self._device.limits.largest_allocation)
                slab = self._create_slab(max(size, nbytes))
                self._latest = weakref.ref(slab)
            offset = slab.used
            slab.used += nbytes + -nbytes % self._alignment
            return slab, offset

    def trim(self) -> None:
        """Give back the part of the last huge page that holds no tensor."""
        with self._lock:
            if slab := self._latest():
                slab.advise_unused(mmap.MADV_DONTNEED)

    def _create_slab(self, nbytes: int) -> Slab:
        buffer, queue = self._allocate(nbytes), self._device.queue
        flags = cl.map_flags.WRITE_INVALIDATE_REGION
        with device_errors("find a buffer's pages"):
            result: Any = cl.enqueue_map_buffer(queue, buffer, flags, 0, (1,), np.dtype(np.uint8))
            mapped, _ = result
            address = mapped.ctypes.data
            mapped.base.release().wait()
        slab = Slab(buffer, address)
        slab.advise_unused(mmap.MADV_HUGEPAGE)
        return slab
