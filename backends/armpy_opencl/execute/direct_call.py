"""Runs launches on the caller's own thread, by calling their compiled code as a C function.

Handing a kernel to a driver's threads and waiting for them takes longer than a tiny model does.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy_opencl.cl_api import cl
from armpy_opencl.device.device import Device
from armpy_opencl.execute.helpers import Helpers, helpers_of
from armpy_opencl.execute.kernel_libraries import KernelLibrary
from armpy_opencl.execute.launch import Launch
from armpy_opencl.execute.separate_launches import SeparateLaunches
from armpy_opencl.execute.single_launch import SingleLaunch
from armpy_opencl.execute.source import scalar_type
from armpy_opencl.execute.step_table import StepTable


class DirectCall:
    """A table of steps, and the libraries that hold their code: one for all, or one for each."""

    def __init__(
        self, table: StepTable, libraries: Sequence[KernelLibrary], helpers: Helpers
    ) -> None:
        self.table, self.helpers, self._libraries = table, helpers, libraries
        table.set_runners([each.functions[0] for each in libraries])
        self._bounds = [ctypes.c_void_p(table.address + x) for x in (0, table.slots.nbytes)]

    @classmethod
    def of(cls, device: Device, kernels: SingleLaunch | SeparateLaunches) -> DirectCall | None:
        """The direct call that does what the kernels do, or None if a program offers none.

        It shares a single launch's table. For separate launches, the caller must fill the new one.
        """
        if not (helpers := helpers_of(device)):
            return None
        if isinstance(kernels, SingleLaunch):
            library = KernelLibrary.find(device, kernels.kernel, kernels.arguments_for_runner)
            return cls(kernels.table, [library], helpers) if library else None
        launches, libraries = kernels.launches, []
        if not launches or any(each.group for each in launches):
            return None
        for launch, own in zip(launches, kernels.bound, strict=True):
            arguments = functools.partial(_arguments_for_runner, launch)
            sizes = own.global_size or own.local_size, own.local_size
            if not (library := KernelLibrary.find(device, own.kernel, arguments, *sizes)):
                return None
            libraries.append(library)
        return cls(StepTable(device, launches, [0] * len(launches)), libraries, helpers)

    def alone(self, holds_gil: bool = False) -> Callable[[], None]:
        """A function that does all the work."""
        prototype = ctypes.PYFUNCTYPE(None) if holds_gil else ctypes.CFUNCTYPE(None)
        function = prototype(self.helpers.run_alone)
        return functools.partial(function, *self._bounds)

    def helped(self, workers: int) -> Callable[[], int]:
        """A function that shares the work, or gives 0 at once if another caller has the helpers."""
        helpers = self.helpers
        function = ctypes.CFUNCTYPE(ctypes.c_int)(helpers.run_helped)
        seats = ctypes.c_void_p(helpers.seats)
        return functools.partial(function, *self._bounds, seats, helpers.hire(workers))


def _arguments_for_runner(launch: Launch, answer: cl.Buffer) -> list[Any]:
    """The arguments with which a launch's own kernel writes the address of `run_step`."""
    return [
        np.int32(-1),
        *[answer] * len(launch.buffers),
        *(scalar_type(value).type(0) for value in launch.scalars.values()),
        *[answer] * bool(launch.fault),
    ]
