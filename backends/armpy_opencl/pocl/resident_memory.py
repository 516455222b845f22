"""Takes PoCL's compiler out of the process's resident memory while it is idle. For Linux only.

Starting PoCL reads some 40 MB of LLVM's code, which no run needs. The system keeps those pages in
its file cache, and maps them again when a kernel is next built.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from armpy_opencl.c_library import system

#: In /proc/self/maps, the start of one of these libraries.
_LIBRARY = re.compile(rb"^(\w+)-\w+ r-.p 0+ .*/lib(?:pocl|LLVM|clang)[^/\n]*\.so[^/\n]*$", re.M)
#: Of a 64-bit ELF file: its magic, and the offset, size and number of the segments' records.
_HEADER = struct.Struct("=5s27xQ14xHH")
_MAGIC = b"\x7fELF\x02"
#: A segment's type, flags, offset in the file, address and length.
_SEGMENT = struct.Struct("=IIQQ8xQ")
_LOADED, _WRITABLE = 1, 2


def release_compiler_memory() -> None:
    """Unmap the compiler's code, and give the heap's free pages back to the system."""
    if sys.platform != "linux":
        return
    with contextlib.suppress(OSError):  # /proc may be absent
        for start in _LIBRARY.findall(Path("/proc/self/maps").read_bytes()):
            for pages in _unchanging_pages(int(start, 16)):
                address, length = ctypes.c_void_p(pages.start), ctypes.c_size_t(len(pages))
                system().madvise(address, length, mmap.MADV_DONTNEED)
    if hasattr(system(), "malloc_trim"):  # only glibc has it
        system().malloc_trim(0)


def _unchanging_pages(library: int) -> Iterator[range]:
    """The addresses in a loaded library that always equal its file.

    The present permissions do not tell: the loader writes some pages, and then protects them.
    """
    magic, table, record_bytes, count = _HEADER.unpack(ctypes.string_at(library, _HEADER.size))
    if magic != _MAGIC or table + count * record_bytes > mmap.PAGESIZE:
        return
    for position in range(count):
        record = ctypes.string_at(library + table + position * record_bytes, _SEGMENT.size)
        kind, flags, offset, address, length = _SEGMENT.unpack(record)
        if kind == _LOADED and not flags & _WRITABLE and address == offset:
            start, end = library + address, library + address + length
            yield range(start + -start % mmap.PAGESIZE, end - end % mmap.PAGESIZE)
