"""Tells PoCL the name of a processor that its LLVM does not know."""

from __future__ import annotations

import ctypes
import os
import struct
from pathlib import Path

from armpy_opencl.c_library import system
from armpy_opencl.cl_api import cl
from armpy_opencl.codegen.isa import x86

_DEVICE_RECORD_BYTES = 2048


def name_unknown_processor(device: cl.Device) -> None:
    """Let a PoCL whose LLVM is older than the processor compile at all.

    Such an LLVM calls Zen 5 "generic", a name that its own compiler refuses. It takes Zen 4 for
    "znver3", which passes 512-bit vectors in a different way than PoCL's built-in functions expect,
    so a kernel that calls one hangs. The right name is the one that those were compiled for.

    PoCL 3.0 has no setting for the name. So it is replaced in memory, in PoCL's record of the
    device, where its pointer follows that of the target triple.
    """
    targets = [target for target in x86.TARGETS if target.is_available()]
    has_avx512 = any(target.name == "avx512" for target in targets)
    given = device.version.rpartition("-")[2].encode()
    # Only a build for distribution picks its built-in functions by the processor's features.
    mistaken = has_avx512 and given == b"znver3" and "DISTRO" in device.platform.version
    if not (mistaken or (targets and given == b"generic")):
        return
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:

        def points_to(address: int, text: bytes) -> bool:
            try:  # unlike a plain read, this survives a word that is no pointer
                return os.pread(memory.fileno(), len(text), address) == text
            except (OSError, OverflowError):
                return False

        record = os.pread(memory.fileno(), _DEVICE_RECORD_BYTES, device.int_ptr)
        words = [word for (word,) in struct.iter_unpack("P", record)]
        for i in range(1, len(words)):
            if points_to(words[i - 1], b"x86_64-") and points_to(words[i], given + b"\0"):
                name = b"skylake-avx512" if has_avx512 else b"haswell"
                copy = system().strdup(name)  # PoCL frees it
                ctypes.c_void_p.from_address(device.int_ptr + 8 * i).value = copy
                return
