"""Finds the compiled functions of a program, for the host to call.

On a target that runs on the host, the driver loads each program into this process as a shared
library. Its kernel writes the addresses of some of its functions when it is given a negative count.
"""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy_opencl.c_library import library_at, system
from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.device.device import Device

#: No kernel writes more addresses than kernels/cpu/direct_call.cl.mako does.
_MOST_FUNCTIONS = 3


class KernelLibrary:
    """A program's library, which stays loaded for as long as this lives.

    PoCL unloads all but the 128 libraries that it has used most recently.
    """

    def __init__(self, functions: list[int], handle: int) -> None:
        #: The addresses that the kernel has written.
        self.functions = functions
        weakref.finalize(self, system().dlclose, ctypes.c_void_p(handle)).atexit = False

    @classmethod
    def find(
        cls,
        device: Device,
        kernel: cl.Kernel,
        arguments: Callable[[cl.Buffer], Sequence[Any]],
        grid: tuple[int, ...] = (1,),
        group: tuple[int, ...] = (1,),
    ) -> KernelLibrary | None:
        """The kernel's library, or None if it tells no address.

        Args:
            device: Where the kernel runs.
            kernel: It is left as it is.
            arguments: Takes a buffer, and gives the arguments with which the kernel answers in it.
            grid: A global size that the driver has compiled the kernel for.
            group: The local size to go with it.
        """

        def ask() -> list[int]:
            addresses = np.zeros(_MOST_FUNCTIONS, np.uint64)
            flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
            with device_errors("find a kernel's address"):
                answer = cl.Buffer(device.context, flags, hostbuf=addresses)
                twin = cl.Kernel(kernel.program, kernel.function_name)
                twin.set_args(*arguments(answer))
                cl.enqueue_nd_range_kernel(device.queue, twin, grid, group)
                cl.enqueue_copy(device.queue, addresses, answer)
            return addresses.tolist()

        functions = ask()
        if not (path := library_at(functions[0])):
            return None
        if not (handle := system().dlopen(path, os.RTLD_NOW | os.RTLD_NOLOAD)):
            return None
        library = cls(functions, handle)
        # Another thread's kernels may have pushed the library out before it was held.
        return library if ask() == functions else None
