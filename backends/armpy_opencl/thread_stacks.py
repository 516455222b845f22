"""Makes sure that a thread which runs kernels has enough stack. They keep their tiles there."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Iterator

from armpy_opencl.c_library import system

#: A task takes up to 0.8 MiB. A work-group of the gpu schedule, which only a driver's threads run,
#: takes over 2 MiB.
_LEAST_BYTES, _USUAL_BYTES = 2 << 20, 8 << 20

_Attributes = ctypes.c_uint64 * 16  # more than a pthread_attr_t takes


@contextlib.contextmanager
def large_stack() -> Iterator[object]:
    """The attributes with which to start a thread that will run kernels."""
    library, attributes = system(), _Attributes()
    library.pthread_attr_init(attributes)
    library.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_USUAL_BYTES))
    try:
        yield attributes
    finally:
        library.pthread_attr_destroy(attributes)


@contextlib.contextmanager
def large_stacks_by_default() -> Iterator[None]:
    """Threads that start in this block can run kernels, however low `ulimit -s` is."""
    if sys.platform != "linux" or not hasattr(system(), "pthread_getattr_default_np"):
        yield  # as on Android
        return
    library, default = system(), _Attributes()
    with contextlib.ExitStack() as stack:
        if not library.pthread_getattr_default_np(default):
            stack.callback(library.pthread_attr_destroy, default)
            if _stack_bytes(default) < _USUAL_BYTES:
                stack.callback(library.pthread_setattr_default_np, default)
                library.pthread_setattr_default_np(stack.enter_context(large_stack()))
        yield


def _stack_bytes(attributes: object) -> int:
    size = ctypes.c_size_t()
    system().pthread_attr_getstacksize(attributes, ctypes.byref(size))
    return size.value


class _Thread(threading.local):
    @functools.cached_property
    def has_room(self) -> bool:
        """Whether this thread's stack is large enough for kernels."""
        library, attributes = system(), _Attributes()
        if library.pthread_getattr_np(ctypes.c_void_p(library.pthread_self()), attributes):
            return False
        has_room = _stack_bytes(attributes) >= _LEAST_BYTES
        library.pthread_attr_destroy(attributes)
        return has_room


this_thread = _Thread()
