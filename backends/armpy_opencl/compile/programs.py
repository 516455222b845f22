"""Builds OpenCL programs, and keeps them in memory and on disk."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import attrs
import cachetools

from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.compile import disk_cache

#: A program that is dropped from the cache stays alive for as long as a plan holds its kernels.
_KEPT_PROGRAMS = 512

#: Tells the user about slow steps, such as compiling.
progress = logging.getLogger("armpy.progress")


@attrs.frozen
class Built:
    """A program that is ready to run. A driver's subclass may keep more about it."""

    program: cl.Program


class Programs:
    """One context's programs, by their source. Any thread may use them."""

    #: The most work-items along one axis of a launch that the driver runs without compiling again.
    widest_grid = 1 << 62

    def __init__(self, context: cl.Context, options: Sequence[str] = ()) -> None:
        self._context = context
        self._device = device = context.devices[0]
        self._options = ["-w", *options]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        driver = (device.platform.version, device.name, device.version, device.driver_version)
        self._options += os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()
        #: Everything besides the source that decides what the compiler makes of it.
        self.identity = repr((*driver, self._options))
        self._built: cachetools.Cache[str, Built] = cachetools.LRUCache(_KEPT_PROGRAMS)
        self._lock = threading.RLock()

    def __contains__(self, source: str) -> bool:
        return source in self._built

    def needs_compiling(self, source: str) -> bool:
        """Whether neither this process nor a cache on disk has the program."""
        if source in self:
            return False
        with self._lock:
            return not self._is_on_disk(source)

    def get(self, source: str) -> cl.Program:
        """The built program. A failed build raises DeviceError, with the compiler's message."""
        with self._lock:
            if source not in self:
                with device_errors("build a kernel"):
                    self._built[source] = self._load_or_build(source)
            return self._built[source].program

    def first_use(self, source: str) -> contextlib.AbstractContextManager[None]:
        """Surrounds `get` and `rehearse`, for a driver whose processes must take turns at them."""
        return contextlib.nullcontext()

    def rehearse(
        self, source: str, queue: cl.CommandQueue, kernel: cl.Kernel, size: int, group: int
    ) -> None:
        """Let a driver that finishes compiling at a kernel's first launch do so.

        The kernel's arguments are set, with a task count of 0, so a launch changes no memory.
        """

    def _key(self, source: str) -> str:
        return f"binary {self.identity} {source}"

    def _is_on_disk(self, source: str) -> bool:
        return bool(disk_cache.load(self._key(source)))

    def _load_or_build(self, source: str) -> Built:
        key = self._key(source)
        if binary := disk_cache.load(key):
            with contextlib.suppress(cl.Error):  # a driver may refuse its own older binary
                return Built(self._build([self._device], [binary]))
        program = self._build(source)
        with contextlib.suppress(cl.Error):  # a driver may have no binary to give
            disk_cache.store(key, bytes(program.binaries[0]))
        return Built(program)

    def _build(self, *content: Any, options: Sequence[str] = ()) -> cl.Program:
        """From a source, or from lists of devices and binaries.

        `cl.Program.build` would add pyopencl's folder to the options. A driver that caches programs
        by their options would then compile them again in each virtual environment.
        """
        program: Any = cl._cl._Program(self._context, *content)
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return cl.Program(program.build(" ".join([*self._options, *options]).encode()))
