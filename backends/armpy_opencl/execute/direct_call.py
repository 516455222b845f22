"""Runs launches on the caller's own thread, by calling their compiled code as a C function.

Handing a kernel to a driver's threads and waiting for them takes longer than a tiny model does.
On a target that runs on the host, the driver loads each program into this process as a shared
library. The program has a function `run_here`, which walks a table of steps with no help from the
driver, and its kernel tells that function's address when it is given a negative count.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.device.deferred_errors import Fault
from armpy_opencl.device.device import Device
from armpy_opencl.execute.addresses import addresses_of
from armpy_opencl.execute.free_arguments import FreeArguments
from armpy_opencl.execute.launch import Launch, Launches
from armpy_opencl.execute.separate_launches import SeparateLaunches
from armpy_opencl.execute.single_launch import SingleLaunch, Steps
from armpy_opencl.execute.source import scalar_type
from armpy_opencl.memory.host_memory import wait_for

#: A kernel keeps its tiles on the stack. PoCL's own threads have at least this much.
_LEAST_STACK_BYTES = 2 << 20
#: `run_here` takes the addresses of its first step and of the end of its last.
_FREEING_GIL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_HOLDING_GIL = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class DirectCall:
    """Launches as a table of steps. Call `find_buffers` and `reshape` before `run`.

    Args:
        device: Where the launches' buffers lie.
        launches: The launches, in order.
        numbers: The number of each launch's body in its program.
        entries: The `run_here` of one program that has all the bodies, or that of each launch.
    """

    def __init__(
        self, device: Device, launches: Launches, numbers: Sequence[int], entries: Sequence[_Entry]
    ) -> None:
        self._device, self._entries = device, entries
        faults = {each.fault: Fault(device.context, each.fault) for each in launches if each.fault}
        self._faults, self._free = dict.fromkeys(faults.values()), FreeArguments()
        self._steps = Steps(launches, numbers, faults, self._free)
        self._table = np.array(self._steps.slots, np.int64)
        # To win the GIL back from a busy thread after each of several calls would take far longer.
        prototype = _FREEING_GIL if len(entries) == 1 else _HOLDING_GIL
        slots = [*self._steps.starts[: len(entries)], len(self._table)]
        bounds = [ctypes.c_void_p(self._table.ctypes.data + 8 * slot) for slot in slots]
        self._calls = [
            functools.partial(prototype(entry.address), *pair)
            for entry, pair in zip(entries, itertools.pairwise(bounds), strict=True)
        ]

    @classmethod
    def of(cls, device: Device, kernels: SingleLaunch | SeparateLaunches) -> DirectCall | None:
        """The direct call that does what the kernels do, or None if a program offers none."""
        launches = kernels.launches
        if isinstance(kernels, SingleLaunch):
            entry = _Entry.find(device, _Question(kernels.kernel, kernels.arguments_for_entry))
            return cls(device, launches, kernels.numbers, [entry]) if entry else None
        entries = []
        for launch, own in zip(launches, kernels.bound, strict=True):
            arguments = functools.partial(_arguments_for_entry, launch)
            grid = own.global_size or own.local_size
            question = _Question(own.kernel, arguments, grid, own.local_size)
            if launch.group or not (entry := _Entry.find(device, question)):
                return None
            entries.append(entry)
        return cls(device, launches, [0] * len(launches), entries) if entries else None

    def find_buffers(self) -> None:
        """Write the addresses that the handles now have into the table."""
        pointers = self._steps.pointers
        self._table[list(pointers)] = addresses_of(self._device, list(pointers.values()))

    def reshape(self, values: Sequence[int]) -> None:
        """Write the free sizes into the table."""
        if bits := self._free.bits(values):
            self._table[self._steps.free_slots] = np.array(bits, np.int64)[self._steps.free_numbers]

    def run(self) -> None:
        """Wait for the device's earlier commands, and then do all the work."""
        wait_for(self._device)
        if self._faults:
            self._device.faults.watched.update(self._faults)
        for call in self._calls:
            call()


def _arguments_for_entry(launch: Launch, answer: cl.Buffer) -> list[Any]:
    """The arguments with which a launch's own kernel writes the address of `run_here`."""
    return [
        np.int32(-1),
        *[answer] * len(launch.buffers),
        *(scalar_type(value).type(0) for value in launch.scalars.values()),
        *[answer] * bool(launch.fault),
    ]


@attrs.frozen
class _Question:
    """A launch that writes the address of `run_here`. The driver has compiled for its grid."""

    kernel: cl.Kernel
    #: Takes the buffer for the answer.
    arguments: Callable[[cl.Buffer], Sequence[Any]]
    grid: tuple[int, ...] = (1,)
    group: tuple[int, ...] = (1,)

    def ask(self, device: Device) -> int:
        address = np.zeros(1, np.uint64)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with device_errors("find a kernel's address"):
            answer = cl.Buffer(device.context, flags, hostbuf=address)
            twin = cl.Kernel(self.kernel.program, self.kernel.function_name)
            twin.set_args(*self.arguments(answer))
            cl.enqueue_nd_range_kernel(device.queue, twin, self.grid, self.group)
            cl.enqueue_copy(device.queue, address, answer)
        return address.item()


class _Entry:
    """The address of a program's `run_here`. Its library stays loaded for as long as this lives.

    PoCL unloads all but the 128 libraries that it has used most recently.
    """

    def __init__(self, address: int, library: int) -> None:
        self.address = address
        weakref.finalize(self, _system().dlclose, ctypes.c_void_p(library)).atexit = False

    @classmethod
    def find(cls, device: Device, question: _Question) -> _Entry | None:
        address, symbol = question.ask(device), _Symbol()
        if not _system().dladdr(ctypes.c_void_p(address), ctypes.byref(symbol)):
            return None
        if not (library := _system().dlopen(symbol.file, os.RTLD_NOW | os.RTLD_NOLOAD)):
            return None
        entry = cls(address, library)
        # Another thread's kernels may have pushed the library out before it was held.
        return entry if question.ask(device) == address else None


class _Symbol(ctypes.Structure):
    """What `dladdr` knows of an address."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("file_address", ctypes.c_void_p),
        ("name", ctypes.c_void_p),
        ("address", ctypes.c_void_p),
    )


@functools.cache
def _system() -> ctypes.CDLL:
    system = ctypes.CDLL(None)
    system.dlopen.restype = system.pthread_self.restype = ctypes.c_void_p
    return system


class _Thread(threading.local):
    @functools.cached_property
    def has_room(self) -> bool:
        """Whether this thread's stack is large enough for kernels."""
        system, size = _system(), ctypes.c_size_t()
        attributes = (ctypes.c_uint64 * 16)()  # more than a pthread_attr_t takes
        if system.pthread_getattr_np(ctypes.c_void_p(system.pthread_self()), attributes):
            return False
        system.pthread_attr_getstacksize(attributes, ctypes.byref(size))
        system.pthread_attr_destroy(attributes)
        return size.value >= _LEAST_STACK_BYTES


this_thread = _Thread()
