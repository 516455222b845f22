"""Builds OpenCL programs, once."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Sequence

import numpy as np

from armpy_opencl import disk_cache
from armpy_opencl.driver import cl, device_errors, is_pocl, pocl_cache_folder
from armpy_opencl.pocl_cache import PoclCache
from armpy_opencl.templates import KERNEL_NAME

#: The least recently used go first. One that a plan runs lives on through its kernels.
_KEPT_PROGRAMS = 512


class Programs:
    """A context's programs by source. Binaries go to disk, but PoCL has a cache of its own."""

    def __init__(self, context: cl.Context, options: Sequence[str] = ()) -> None:
        self._context = context
        self._device = device = context.devices[0]
        self._options = ["-w", *options]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            self._options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        driver = (device.platform.version, device.name, device.version, device.driver_version)
        forced = os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()  # pyopencl adds these
        self._identity = repr((*driver, self._options + forced))
        self._built: dict[str, cl.Program] = {}
        self._lock = threading.Lock()
        self._pocl = PoclCache(pocl_cache_folder()) if is_pocl(device) else None

    def __contains__(self, source: str) -> bool:
        return source in self._built

    def needs_compiling(self, source: str) -> bool:
        """Whether neither this process nor a cache on disk has the program."""
        if source in self._built:
            return False
        key = self._key(source)
        return not (self._pocl.verify(key) if self._pocl else disk_cache.load(key))

    def first_use(self, source: str) -> contextlib.AbstractContextManager[None]:
        """Surrounds a program's build and first run, in which PoCL reads or writes its files."""
        if self._pocl and source not in self._built:
            return self._pocl.recording(self._key(source))
        return contextlib.nullcontext()

    def get(self, source: str) -> cl.Program:
        with self._lock:
            if source not in self._built:
                with device_errors("build a kernel"):
                    self._built[source] = self._load_or_build(source)
            self._built[source] = program = self._built.pop(source)
            if len(self._built) > _KEPT_PROGRAMS:
                del self._built[next(iter(self._built))]
            return program

    def check_runs(self, probe: str, queue: cl.CommandQueue) -> None:
        """Raise DeviceError unless a `probe_source` runs. A success is remembered on disk."""
        key = f"runs {self._identity} {probe}"
        if disk_cache.load(key) is None:
            with device_errors("run a kernel"), self.first_use(probe):
                kernel = cl.Kernel(self.get(probe), KERNEL_NAME)
                kernel(queue, (1,), (1,), np.int32(0), None).wait()
            disk_cache.store(key, b"")

    def _key(self, source: str) -> str:
        return f"binary {self._identity} {source}"

    def _load_or_build(self, source: str) -> cl.Program:
        key = self._key(source)
        if self._pocl:
            return self._build(cl.Program(self._context, source))
        if binary := disk_cache.load(key):
            with contextlib.suppress(cl.Error):  # a driver may refuse its own older binary
                return self._build(cl.Program(self._context, [self._device], [binary]))
        program = self._build(cl.Program(self._context, source))
        with contextlib.suppress(cl.Error):  # or may give none
            disk_cache.store(key, bytes(program.binaries[0]))
        return program

    def _build(self, program: cl.Program) -> cl.Program:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options)
