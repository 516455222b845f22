"""The threads that share a direct call's work with its caller.

A driver's threads sleep between kernels, and waking them takes as long as a small model does. A
helper spins for about 0.1 ms after a run, so it is awake for the next. If it has gone to sleep, the
caller starts alone and the helper joins in. It runs no Python: its code, and that of the caller's
side, is in kernels/cpu/direct_call.cl.mako.
"""

from __future__ import annotations

import ctypes
import signal
import threading
import time

import numpy as np

from armpy_opencl.c_library import system
from armpy_opencl.codegen.step_slots import LINE_COUNTERS
from armpy_opencl.device.device import Device
from armpy_opencl.execute.addresses import address_kernel
from armpy_opencl.execute.kernel_libraries import KernelLibrary
from armpy_opencl.thread_stacks import large_stack

_LINE_BYTES = 4 * LINE_COUNTERS
#: The first state of a seat.
_IDLE = 1
#: After two callers have wanted the helpers at once, nobody gets them for this long.
_CONTENDED_SECONDS = 0.1


class _Seat(ctypes.Structure):
    """As in the template. It fills one line."""

    _fields_ = (
        *((name, ctypes.c_int32) for name in ("state", "worker", "workers")),
        *((name, ctypes.c_void_p) for name in ("table", "last", "counters", "wait", "post")),
        ("semaphore", ctypes.c_uint64 * 9),
    )


class Helpers:
    """A process's helpers. Their threads never end, so nothing that they use is ever freed.

    Attributes:
        run_alone: The address of the function that runs a table on the caller's thread only.
        run_helped: The address of the one that also takes `seats` and a number of workers.
        seats: The address of the first seat, which is the caller's.
    """

    def __init__(self, device: Device, library: KernelLibrary) -> None:
        self._turns, self._library, self._cores = device.turns, library, device.compute_units
        self.run_alone, self.run_helped, self._help = library.functions
        self.seats, self._counters = _lines(self._cores), _lines(self._cores + 1)
        self._seated, self._contended_until = 0, 0.0
        self._add_seat()

    def hire(self, workers: int) -> int:
        """Start threads for so many workers, and give the number that there can be."""
        with _lock:
            while self._seated < min(workers, self._cores) and self._add_seat():
                pass
        return min(workers, self._seated)

    @property
    def are_free(self) -> bool:
        """Not while other sessions want the cores, since only the driver's threads take turns."""
        if self._contended_until and self._contended_until < time.monotonic():
            self._contended_until = 0.0
        return self._turns.is_idle and not self._contended_until

    def note_contention(self) -> None:
        self._contended_until = time.monotonic() + _CONTENDED_SECONDS

    def _add_seat(self) -> bool:
        worker, library = self._seated, system()
        seat = _Seat.from_address(self.seats + worker * _LINE_BYTES)
        seat.state, seat.worker, seat.counters = _IDLE, worker, self._counters
        seat.wait = ctypes.cast(library.sem_wait, ctypes.c_void_p)
        seat.post = ctypes.cast(library.sem_post, ctypes.c_void_p)
        library.sem_init(seat.semaphore, 0, 0)
        # Counted first: after Ctrl-C a seat may stay empty, but it must never get two threads.
        self._seated += 1
        if worker and not _start_thread(self._help, ctypes.addressof(seat)):
            self._seated = self._cores = worker
            return False
        return True


_lock = threading.RLock()
_helpers: dict[object, Helpers] = {}


def helpers_of(device: Device) -> Helpers | None:
    """One set for all contexts and targets of a device. None if it has no direct calls."""
    with _lock:
        if device.cl not in _helpers:
            library = KernelLibrary.find(
                device, address_kernel(device), lambda x: [np.int32(1), x, x, np.int32(-1)]
            )
            if not library:
                return None
            _helpers[device.cl] = Helpers(device.opened, library)
        return _helpers[device.cl]


def _lines(count: int) -> int:
    """The address of zeroed memory that outlasts the interpreter."""
    nbytes = count * _LINE_BYTES
    if not (address := system().aligned_alloc(*map(ctypes.c_size_t, (_LINE_BYTES, nbytes)))):
        raise MemoryError
    ctypes.memset(address, 0, nbytes)
    return address


def _start_thread(function: int, argument: int) -> bool:
    """Start a thread that gets no signals but those of its own faults, if the system allows."""
    faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - faults)
        thread, start = ctypes.c_void_p(), map(ctypes.c_void_p, (function, argument))
        with large_stack() as attributes:
            return not system().pthread_create(ctypes.byref(thread), attributes, *start)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
