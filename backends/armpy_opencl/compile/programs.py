"""Builds OpenCL programs, once."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from armpy_opencl.compile import disk_cache
from armpy_opencl.compile.templates import KERNEL_NAME
from armpy_opencl.device.driver import cl, device_errors, is_pocl, pocl_cache_folder
from armpy_opencl.pocl.cache import Build, PoclCache

#: The least recently used go first. One that a plan runs lives on through its kernels.
_KEPT_PROGRAMS = 512
#: PoCL links a kernel once for launches of fewer work-items, and once for the others.
_POCL_LARGE_GRID = 65535
#: Variables that make PoCL compile a source otherwise.
_POCL_SETTINGS = ("POCL_EXTRA_BUILD_FLAGS", "POCL_KERNELLIB_NAME", "POCL_WORK_GROUP_METHOD")


@attrs.frozen
class _Built:
    program: cl.Program
    #: Its files in PoCL's cache, and the kinds of launch that PoCL has linked it for.
    files: Build | None = None
    linked: set[tuple[int, bool]] = attrs.Factory(set)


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
        self._built: dict[str, _Built] = {}
        self._lock = threading.RLock()
        self._pocl = PoclCache(pocl_cache_folder()) if is_pocl(device) else None
        if self._pocl:  # it tells programs apart by these too: pyopencl adds its own folder
            self._identity += repr((cl.__file__, *map(os.environ.get, _POCL_SETTINGS)))

    def __contains__(self, source: str) -> bool:
        return source in self._built

    def needs_compiling(self, source: str) -> bool:
        """Whether neither this process nor a cache on disk has the program."""
        if source in self._built:
            return False
        key = self._key(source)
        with self._lock:
            return not (self._pocl.verify(key) if self._pocl else disk_cache.load(key))

    @contextlib.contextmanager
    def first_use(self, source: str) -> Iterator[None]:
        """Surrounds a program's build and rehearsal, which other processes then wait for."""
        if self._pocl and source not in self._built:
            with self._lock, self._pocl.turn(self._key(source)):
                yield
        else:
            yield

    def get(self, source: str) -> cl.Program:
        with self._lock:
            if source not in self._built:
                with device_errors("build a kernel"):
                    self._built[source] = self._load_or_build(source)
            self._built[source] = built = self._built.pop(source)
            if len(self._built) > _KEPT_PROGRAMS:
                del self._built[next(iter(self._built))]
            return built.program

    def rehearse(
        self, source: str, queue: cl.CommandQueue, kernel: cl.Kernel, size: int, group: int
    ) -> None:
        """On PoCL, run a kernel that has been given no tasks, once for each kind of launch.

        PoCL links at that run, and only its event shows a failure. What it writes is recorded.
        """
        built, kind = self._built.get(source), (group, size >= _POCL_LARGE_GRID)
        if self._pocl and built and built.files and kind not in built.linked:
            with self._lock, self._pocl.recording(self._key(source), built.files):
                cl.enqueue_nd_range_kernel(queue, kernel, (size,), (group,)).wait()
            built.linked.add(kind)

    def check_runs(self, probe: str, queue: cl.CommandQueue) -> None:
        """Raise DeviceError unless a `probe_source` runs.

        A success is remembered on disk. A failure is not, because its cause may pass.
        """
        key = f"runs {self._identity} {probe}"
        if disk_cache.load(key) is None:
            with device_errors("run a kernel"), self.first_use(probe):
                kernel = cl.Kernel(self.get(probe), KERNEL_NAME)
                kernel.set_args(np.int32(0), None)
                self.rehearse(probe, queue, kernel, 1, 1)
                cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,)).wait()
            disk_cache.store(key, b"")

    def _key(self, source: str) -> str:
        return f"binary {self._identity} {source}"

    def _load_or_build(self, source: str) -> _Built:
        key = self._key(source)
        if self._pocl:
            files = self._pocl.verify(key) or Build()
            return _Built(self._build(cl.Program(self._context, files.stamped(source))), files)
        if binary := disk_cache.load(key):
            with contextlib.suppress(cl.Error):  # a driver may refuse its own older binary
                return _Built(self._build(cl.Program(self._context, [self._device], [binary])))
        program = self._build(cl.Program(self._context, source))
        with contextlib.suppress(cl.Error):  # or may give none
            disk_cache.store(key, bytes(program.binaries[0]))
        return _Built(program)

    def _build(self, program: cl.Program) -> cl.Program:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self._options)
