"""How a kernel reports bad data, such as an index out of range, without a wait of its own."""

from __future__ import annotations

import threading

import numpy as np

from armpy.errors import InputError
from armpy.tensor import Array
from armpy_opencl.driver import cl


class Fault:
    """A flag on the device, and what it means when a kernel sets it."""

    def __init__(self, context: cl.Context, message: str) -> None:
        self.message = message
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer = cl.Buffer(context, flags, hostbuf=np.zeros(1, np.int32))


class PendingFaults(threading.local):
    """The flags of the kernels that this thread has enqueued since its last read."""

    def __init__(self) -> None:
        self.watched: dict[Fault, None] = {}

    def read_checked(self, queue: cl.CommandQueue, buffer: cl.Buffer, into: Array) -> None:
        """Read a buffer and the flags in one wait, and raise InputError if a flag is set."""
        faults, self.watched = list(self.watched), {}
        flags = np.zeros((len(faults), 1), np.int32)
        reads = [
            cl.enqueue_copy(queue, flag, fault.buffer, is_blocking=False)
            for fault, flag in zip(faults, flags, strict=True)
        ]
        if into.size:
            cl.enqueue_copy(queue, into, buffer)
        for read in reads:
            read.wait()
        raised = [fault for fault, flag in zip(faults, flags, strict=True) if flag[0]]
        for fault in raised:
            cl.enqueue_copy(queue, fault.buffer, np.zeros(1, np.int32))
        if raised:
            raise InputError(raised[0].message)
