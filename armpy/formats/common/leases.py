"""Linux's read leases: whoever wants to write to a file has to wait until its reader lets go."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import queue
import re
import signal
import struct
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

#: A process ignores this signal by default, whereas the usual SIGIO would end it.
_SIGNAL = signal.SIGURG
_F_SETOWN_EX, _F_OWNER_TID = 15, 0
#: Others may grant a lease too, but know nothing of writers on another machine or outside a VM.
_LOCAL_FILE_SYSTEMS = "ext[234]|xfs|btrfs|zfs|f2fs|bcachefs|tmpfs|overlay|squashfs|erofs"


class Lease:
    """A read lease on an open file. It takes over the descriptor.

    When a writer starts to wait, another thread calls the method `on_writer`, which must call
    `release`. After 45 seconds, as a rule, Linux ends the lease anyway.

    There may be no lease from the start. It takes a file that the user owns and that nobody has
    open for writing, on a local file system.
    """

    def __init__(self, descriptor: int, on_writer: Callable[[], None]) -> None:
        self.descriptor, self._on_writer = descriptor, weakref.WeakMethod(on_writer)
        weakref.finalize(self, _close, descriptor).atexit = False
        with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: no thread can start
            if sys.platform == "linux" and _is_local(descriptor):
                owner = struct.pack("ii", _F_OWNER_TID, _watcher.watch(self))
                fcntl.fcntl(descriptor, _F_SETOWN_EX, owner)
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, _SIGNAL)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)

    @property
    def is_undisturbed(self) -> bool:
        """Whether the lease holds, and no writer waits."""
        with contextlib.suppress(OSError, AttributeError):
            return fcntl.fcntl(self.descriptor, fcntl.F_GETLEASE) == fcntl.F_RDLCK
        return False

    def release(self) -> bool:
        """Let writers in. Tells whether the lease has held until now."""
        return _release(self.descriptor)

    def _answer_writer(self) -> None:
        if not self.is_undisturbed and (on_writer := self._on_writer()):
            on_writer()


def _is_local(descriptor: int) -> bool:
    found = re.search(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
    return bool(found and re.search(rf"^{found[1]} .* - ({_LOCAL_FILE_SYSTEMS}) ", mounts, re.M))


def _release(descriptor: int) -> bool:
    with contextlib.suppress(OSError, AttributeError):
        return fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK) == 0
    return False


def _close(descriptor: int) -> None:
    _release(descriptor)  # a mapping of the file would keep the lease alive
    os.close(descriptor)


class _Watcher:
    """The thread that the signals of all leases go to, so that the program never sees one."""

    def __init__(self) -> None:
        self._lock, self._thread_id = threading.Lock(), 0
        self.leases: weakref.WeakSet[Lease] = weakref.WeakSet()

    def watch(self, lease: Lease) -> int:
        """Add a lease, and give the system's id of the thread."""
        with self._lock:
            if not self._thread_id:
                started: queue.SimpleQueue[int] = queue.SimpleQueue()
                arguments = threading.get_native_id(), started.put
                threading.Thread(None, self._run, "armpy-leases", arguments, daemon=True).start()
                self._thread_id = started.get()
            if not self._thread_id:
                raise OSError(errno.ENOTSUP, "threads are imitated")
            self.leases.add(lease)
            return self._thread_id

    def _run(self, starter: int, report: Callable[[int], None]) -> None:
        if threading.get_native_id() == starter:  # under gevent, a wait would stop the program
            return report(0)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        report(threading.get_native_id())
        while signal.sigwait([_SIGNAL]):
            self._answer_writers()

    def _answer_writers(self) -> None:
        with self._lock:
            leases = list(self.leases)
        for lease in leases:
            lease._answer_writer()


def _leave_leases_to_parent() -> None:
    """A forked child's descriptors share its parent's leases, so it opens the files again."""
    global _watcher
    inherited, _watcher = _watcher.leases, _Watcher()
    for lease in inherited:
        try:
            own = os.open(f"/proc/self/fd/{lease.descriptor}", os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            own = os.open(os.devnull, os.O_RDONLY)
        os.dup2(own, lease.descriptor, inheritable=False)
        os.close(own)


_watcher = _Watcher()
os.register_at_fork(after_in_child=_leave_leases_to_parent)
