"""Launches as a table of steps, which kernels/cpu/steps.cl.mako lays out and reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from armpy.tensor import Array
from armpy_opencl.cl_api import cl
from armpy_opencl.codegen.step_slots import RUNNER_SLOT
from armpy_opencl.device.deferred_errors import Fault
from armpy_opencl.device.device import Device
from armpy_opencl.execute.addresses import addresses_of
from armpy_opencl.execute.free_arguments import FreeArguments, is_free
from armpy_opencl.execute.launch import Launches
from armpy_opencl.execute.source import scalar_argument
from armpy_opencl.memory.host_memory import wait_for

#: A worker claims at least so many short tasks at once.
_LEAST_FINE_CLAIM = 256


class StepTable:
    """Call `find_buffers` and `reshape` before a run.

    Args:
        device: Where the launches' buffers lie.
        launches: The launches, in order.
        numbers: The number of each launch's body in its program.

    Attributes:
        slots: The table.
        address: Where it lies.
        starts: The first slot of each step.
        workers: The most cores that the steps can use at the present sizes.
    """

    def __init__(self, device: Device, launches: Launches, numbers: Sequence[int]) -> None:
        self._device, self._free = device, FreeArguments()
        faults = {each.fault: Fault(device.context, each.fault) for each in launches if each.fault}
        self._faults = dict.fromkeys(faults.values())
        flags = {message: _WholeBuffer(each.buffer) for message, each in faults.items()}
        slots: list[int] = []
        self.starts: list[int] = []
        #: The slots that take the address of each handle, or of a fault's flag.
        self._slots_of: dict[Any, list[int]] = {}
        arguments: dict[int, int] = {}

        def add_scalar(value: Any) -> None:
            if is_free(value):
                arguments[len(slots)] = self._free.number_of(value)
                value = 0
            slots.append(int.from_bytes(scalar_argument(value).tobytes(), "little", signed=True))

        def add_pointer(memory: object) -> None:
            self._slots_of.setdefault(memory, []).append(len(slots))
            slots.append(0)

        for launch, number in zip(launches, numbers, strict=True):
            self.starts.append(len(slots))
            slots.append(number)
            add_scalar(launch.tasks)
            count = len(launch.buffers) + len(launch.scalars) + bool(launch.fault)
            slots += [1 if launch.coarse else _LEAST_FINE_CLAIM, count, 0]
            for buffer in launch.buffers.values():
                add_pointer(buffer.handle)
            for value in launch.scalars.values():
                add_scalar(value)
            if launch.fault:
                add_pointer(flags[launch.fault])
        self.slots = np.array(slots, np.int64)
        self.address: int = self.slots.ctypes.data
        #: The slots that depend on the request, and the number of the free argument in each.
        self._free_slots = np.array(list(arguments), np.intp)
        self._free_numbers = np.array(list(arguments.values()), np.intp)
        coarse = [each.tasks for each in launches if each.coarse]
        self._most_fixed_tasks = max((tasks for tasks in coarse if not is_free(tasks)), default=1)
        self._free_tasks = {self._free.number_of(tasks) for tasks in coarse if is_free(tasks)}
        self.workers = 1
        #: The buffers that the table points to, which this keeps alive.
        self._roots: list[cl.Buffer] = []
        #: Likewise the arrays that it points to in place of some handles.
        self._borrowed: dict[Any, Array] = {}

    def set_runners(self, addresses: Sequence[int]) -> None:
        """Give the address of `run_step` for each step, or one for all."""
        self.slots[np.array(self.starts) + RUNNER_SLOT] = addresses

    def find_buffers(self) -> None:
        """Write the addresses that the handles now have into the table."""
        memories, slots = list(self._slots_of), self.slots.data
        self._roots = [each.root for each in memories]
        for memory, address in zip(memories, addresses_of(self._device, memories), strict=True):
            for slot in self._slots_of[memory]:
                slots[slot] = address

    def borrow(self, arrays: Mapping[Any, Array]) -> None:
        """Point to these arrays in place of their handles, and to no others."""
        slots = self.slots.data
        for handle in self._borrowed:
            for slot in self._slots_of.get(handle, ()):
                slots[slot] = handle.address
        self._borrowed = dict(arrays)
        for handle, array in arrays.items():
            address = array.ctypes.data
            for slot in self._slots_of.get(handle, ()):
                slots[slot] = address

    def reshape(self, values: Sequence[int]) -> None:
        """Write the free sizes into the table. Only long tasks are worth a second core."""
        if bits := self._free.bits(values):
            self.slots[self._free_slots] = np.array(bits, np.int64)[self._free_numbers]
        is_shared = self._most_fixed_tasks > 1 or any(bits[each] > 1 for each in self._free_tasks)
        self.workers = self._device.compute_units if is_shared else 1

    def prepare_run(self) -> None:
        """Wait for inputs that are on their way, and let the next read raise this run's faults."""
        wait_for(self._device)
        if self._faults:
            self._device.faults.watched.update(self._faults)


class _WholeBuffer:
    """A buffer that holds no tensor, described as a handle is."""

    offset, address = 0, None

    def __init__(self, root: cl.Buffer) -> None:
        self.root = root
