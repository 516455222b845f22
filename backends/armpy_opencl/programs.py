"""Builds OpenCL programs, once."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Sequence

from armpy_opencl import disk_cache
from armpy_opencl.driver import cl, device_errors, is_pocl, pocl_cache_folder
from armpy_opencl.pocl_cache import PoclCache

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
        self._identity = repr((*driver, self._options))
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

    def check_builds(self, source: str) -> None:
        """Raise DeviceError unless the source builds. A success is remembered on disk."""
        key = f"builds {self._identity} {source}"
        if disk_cache.load(key) is None:
            self.get(source)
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
        disk_cache.store(key, bytes(program.binaries[0]))
        return program

    def _build(self, program: cl.Program) -> cl.Program:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options)
