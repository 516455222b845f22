"""Loads pyopencl and the OpenCL drivers, clear of the ways in which they hang or crash."""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyopencl as cl

from armpy.errors import BackendError, DeviceError
from armpy_opencl.pocl.cache import remove_temporary_files

__all__ = [
    "all_devices",
    "cl",
    "device_error",
    "device_errors",
    "is_pocl",
    "pocl_cache_folder",
    "refuse_forked_child",
]

HOW_TO_GET_A_DEVICE = (
    "install your GPU's OpenCL driver, or PoCL to run on the processor: "
    "`pip install 'pyopencl[pocl]'` on Linux x86-64, or a package such as pocl-opencl-icd"
)
MAY_LACK_MEMORY = "the device may be out of memory: close other sessions, or use smaller inputs"


@contextlib.contextmanager
def _default_environment(defaults: Mapping[str, str]) -> Iterator[None]:
    """Set the variables that the user has not, without passing them on to later child processes."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


# pyopencl generates a Python caller for every kernel object, and keeps it in an SQLite file that
# may be damaged, locked or read-only. A memo in memory is faster, and cannot fail.
vars(cl)["_PYOPENCL_NO_CACHE"] = True
_invoker = importlib.import_module("pyopencl.invoker")  # it reads that switch
vars(_invoker).update(
    _generate_enqueue_and_set_args_module=functools.cache(
        _invoker._generate_enqueue_and_set_args_module
    )
)

_owner: int | None = None


def refuse_forked_child() -> None:
    """A driver's threads do not survive fork(), so a child that used it would wait for ever."""
    if _owner not in (None, os.getpid()):
        raise BackendError(
            "OpenCL cannot be used in a process forked after its parent had used it; "
            'start workers with multiprocessing.get_context("spawn")'
        )


def device_error(action: str, error: cl.Error) -> DeviceError:
    """Many drivers allocate a buffer at its first use, so any call may run out of memory."""
    exhausted = ("MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY")
    cure = f"; {MAY_LACK_MEMORY}" if any(name in str(error) for name in exhausted) else ""
    return DeviceError(f"OpenCL failed to {action}: {error}{cure}")


@contextlib.contextmanager
def device_errors(action: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise device_error(action, error) from error


def is_pocl(device: cl.Device) -> bool:
    return device.platform.name == "Portable Computing Language"


def all_devices() -> dict[str, cl.Device]:
    """Every device, by its position "platform:device"."""
    global _owner
    refuse_forked_child()
    _owner = os.getpid()
    return _find_devices()


@functools.cache
def _find_devices() -> dict[str, cl.Device]:
    settings = {**_pocl_threads(), "POCL_CACHE_DIR": str(pocl_cache_folder())}
    with _default_environment(settings), _interrupts_deferred():
        devices = {
            f"{i}:{j}": device
            for i, platform in enumerate(_listed(cl.get_platforms))
            for j, device in enumerate(_listed(platform.get_devices))
        }
    remove_temporary_files(pocl_cache_folder())  # PoCL leaves one as it starts
    return devices


@contextlib.contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Threads that start in this block never see Ctrl-C, nor do the programs that they start.

    A terminal sends it to the linker that PoCL's threads run too, and PoCL aborts if that dies.
    """
    with contextlib.ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield


def _listed(query: Any) -> list[Any]:
    try:
        return list(query())
    except cl.Error:  # OpenCL reports an empty list as an error
        return []


def _pocl_threads() -> dict[str, str]:
    if not hasattr(os, "sched_getaffinity"):
        return {}
    allowed = os.sched_getaffinity(0)
    # PoCL pins its thread i to processor i, whether or not this process may run there.
    if allowed == set(range(os.cpu_count() or 0)):
        return {"POCL_AFFINITY": "1"}
    return dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(len(allowed)))


@functools.cache
def pocl_cache_folder() -> Path:
    """PoCL offers no device unless it can write to its cache folder."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    chosen = os.environ.get("POCL_CACHE_DIR")
    folder = Path(chosen or Path(home, "pocl", "kcache")).absolute()
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        inner = filter(Path.is_dir, folder.iterdir())  # a run under sudo leaves some to root
        if all(os.access(each, os.W_OK) for each in (folder, *inner)):
            return folder
    if not chosen:
        with contextlib.suppress(OSError):  # other drivers work with no folder at all
            return Path(_temporary_folder().name)
    logging.getLogger("armpy").warning(
        "PoCL cannot write to %s; set POCL_CACHE_DIR to a writable folder", folder
    )
    return folder


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="armpy-pocl-")
