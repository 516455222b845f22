"""Runs all the launches of a plan as one kernel, on a device that is the host's processor.

Between two kernels a driver's threads go to sleep and are woken again, which takes longer than a
small layer does. Here they stay awake: they share out each launch's tasks, and spin until all are
done. The kernel reads a table of steps, in which buffers appear as their addresses.

A run pauses for other sessions and is enqueued again (see device/turns.py), so its caller stays
with it to the end.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from armpy.tensor import Array
from armpy_opencl.cl_api import cl, device_error, device_errors
from armpy_opencl.codegen.target import Target
from armpy_opencl.compile.programs import progress
from armpy_opencl.compile.templates import Body, lookup
from armpy_opencl.device.deferred_errors import Fault, check_event
from armpy_opencl.device.device import Device
from armpy_opencl.device.turns import Turn, Waiting
from armpy_opencl.execute.addresses import addresses_of
from armpy_opencl.execute.free_arguments import FreeArguments, is_free
from armpy_opencl.execute.launch import Launches, Scalar
from armpy_opencl.execute.source import launch_body, scalar_argument
from armpy_opencl.memory.handles import OpenClTensorHandle
from armpy_opencl.memory.host_memory import host_bytes, wait_for

#: The space of one counter, in int32s. It is two cache lines, which processors fetch together.
_LINE_COUNTERS = 32
#: A worker claims a launch's tasks in about this many pieces, and short tasks at least 256 at once.
_CLAIMS_PER_WORKER, _LEAST_FINE_CLAIM = 16, 256
#: The longest turn while others wait, in ticks of the processor's clock: about 4 ms.
_TURN_TICKS = 12_000_000


class SingleLaunch:
    """The kernel and the table of some launches. Call `find_buffers` and `reshape` before `run`."""

    def __init__(self, device: Device, launches: Launches) -> None:
        self._device = device
        source, numbers = _program(device, launches)
        self.launches, self.numbers = launches, numbers
        faults = {each.fault: Fault(device.context, each.fault) for each in launches if each.fault}
        self._faults, self._free = dict.fromkeys(faults.values()), FreeArguments()
        self._steps = Steps(launches, numbers, faults, self._free)
        lines = device.compute_units + 2
        contents = (
            np.array(self._steps.slots, np.int64),
            np.zeros(lines * _LINE_COUNTERS, np.int32),
        )
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with device_errors("prepare a plan's arguments"):
            buffers = [cl.Buffer(device.context, flags, hostbuf=each) for each in contents]
            #: Not the device's, so that sessions which share a backend need not wait for this run.
            self._queue = cl.CommandQueue(device.context)
        self._table_memory, self._counters_memory = map(_WholeBuffer, buffers)
        self._turn = Turn()
        #: The buffers that the table points to, which this keeps alive.
        self._roots: list[cl.Buffer] = []
        #: Likewise the arrays that it points to in place of some handles.
        self._borrowed: dict[Any, Array] = {}
        with device_errors("prepare a plan's kernel"), device.programs.first_use(source):
            self.kernel = kernel = cl.Kernel(device.programs.get(source), "run_steps")
            kernel.set_args(*buffers, np.int32(0), np.uint64(self._turn.address))
            device.programs.rehearse(source, device.queue, kernel, 1, 1)
            kernel.set_arg(2, np.int32(len(self._steps.slots)))

    @staticmethod
    def arguments_for_entry(answer: cl.Buffer) -> list[Any]:
        """The arguments with which the kernel writes the address of its program's `run_here`."""
        return [answer, answer, np.int32(-1), np.uint64(0)]

    def find_buffers(self) -> None:
        """Write the addresses that the handles now have into the table."""
        pointers = self._steps.pointers
        memories = [self._table_memory, self._counters_memory, *pointers.values()]
        table, counters, *addresses = addresses_of(self._device, memories)
        self._roots = [each.root for each in memories]
        self._counters = host_bytes(counters, self._counters_memory.root.size)
        self._table = host_bytes(table, self._table_memory.root.size).view(np.int64)
        self._table[list(pointers)] = addresses

    def run_borrowing(self, arrays: Mapping[Any, Array]) -> None:
        """Run with some handles' addresses replaced by those of arrays."""
        self._give_back()
        slots = self._steps.slots_of
        self._borrowed.update(arrays)
        try:
            for handle, array in arrays.items():
                address = array.ctypes.data
                for slot in slots.get(handle, ()):
                    self._table[slot] = address
            self._run_to_end()
        finally:
            self._give_back()

    def run(self) -> None:
        """Run the kernel, and wait for its end. Only a later read raises its fault."""
        if self._borrowed:  # Ctrl-C came while they were being given back
            self._give_back()
        self._run_to_end()

    def _run_to_end(self) -> None:
        device, turn = self._device, self._turn
        wait_for(device)  # the inputs may be on their way
        if turn.is_paused:  # the last run was interrupted
            self._counters[:] = 0
            turn.clear_pause()
        if self._faults:
            device.faults.watched.update(self._faults)
        try:
            device.turns.take(turn, self._launch)
        except cl.Error as error:
            raise device_error("run a kernel", error) from error

    def _launch(self) -> None:
        queue, size = self._queue, (self._turn.workers,)
        try:
            event = cl.enqueue_nd_range_kernel(queue, self.kernel, size, (1,))
        finally:
            queue.finish()  # after Ctrl-C too: nothing else keeps the table's addresses valid
        check_event(event)

    def _give_back(self) -> None:
        for handle in self._borrowed:
            for slot in self._steps.slots_of.get(handle, ()):
                self._table[slot] = handle.address
        self._borrowed.clear()

    def reshape(self, values: Sequence[int]) -> None:
        """Write the free sizes into the table, and choose the number of workers."""
        steps, bits = self._steps, self._free.bits(values)
        if bits:
            self._table[steps.free_slots] = np.array(bits, np.int64)[steps.free_numbers]
        is_shared = steps.always_shared or any(bits[each] > 1 for each in steps.coarse_tasks)
        self._turn.workers = self._device.compute_units if is_shared else 1


@attrs.define
class _WholeBuffer:
    """A buffer that holds no tensor, described as a handle is."""

    root: cl.Buffer
    offset: int = 0
    address: int | None = None


class Steps:
    """For each launch: its body's number, tasks, least claim, argument count and arguments."""

    def __init__(
        self,
        launches: Launches,
        numbers: Sequence[int],
        faults: dict[str, Fault],
        free: FreeArguments,
    ) -> None:
        self.slots: list[int] = []
        #: The first slot of each step.
        self.starts: list[int] = []
        #: By slot, the memory whose address it takes.
        self.pointers: dict[int, OpenClTensorHandle | _WholeBuffer] = {}
        self.slots_of: dict[object, list[int]] = {}
        arguments: dict[int, int] = {}

        def add_scalar(value: Scalar) -> None:
            if is_free(value):
                arguments[len(self.slots)] = free.number_of(value)
                value = 0
            data = scalar_argument(value).tobytes()
            self.slots.append(int.from_bytes(data, "little", signed=True))

        def add_pointer(memory: OpenClTensorHandle | _WholeBuffer) -> None:
            self.pointers[len(self.slots)] = memory
            self.slots.append(0)

        for launch, number in zip(launches, numbers, strict=True):
            self.starts.append(len(self.slots))
            self.slots.append(number)
            add_scalar(launch.tasks)
            self.slots.append(1 if launch.coarse else _LEAST_FINE_CLAIM)
            self.slots.append(len(launch.buffers) + len(launch.scalars) + bool(launch.fault))
            for buffer in launch.buffers.values():
                self.slots_of.setdefault(buffer.handle, []).append(len(self.slots))
                add_pointer(buffer.handle)
            for value in launch.scalars.values():
                add_scalar(value)
            if launch.fault:
                add_pointer(_WholeBuffer(faults[launch.fault].buffer))
        #: The slots that depend on the request, and the number of the free argument in each.
        self.free_slots = np.array(list(arguments), np.intp)
        self.free_numbers = np.array(list(arguments.values()), np.intp)
        # One worker does everything, unless some launch has several long tasks.
        coarse = [each.tasks for each in launches if each.coarse]
        self.always_shared = any(tasks > 1 for tasks in coarse if not is_free(tasks))
        self.coarse_tasks = {free.number_of(tasks) for tasks in coarse if is_free(tasks)}


def _program(device: Device, launches: Launches) -> tuple[str, list[int]]:
    """The source that holds each distinct body once, and the number of each launch's body."""
    keys = [launch_body(launch, device.target) for launch in launches]
    examples = dict(zip(keys, launches, strict=True))
    numbers = {key: number for number, key in enumerate(sorted(examples))}
    bodies = tuple(
        launch_body(examples[key], device.target, f"k{n}_") for key, n in numbers.items()
    )
    source = _source(bodies, device.target)
    if device.programs.needs_compiling(source):
        progress.info("compiling %d kernels as one program", len(bodies))
    return source, [numbers[key] for key in keys]


@functools.lru_cache(maxsize=64)
def _source(bodies: tuple[Body, ...], target: Target) -> str:
    template = lookup.get_template("single_launch.cl.mako")
    return template.render(
        bodies=bodies,
        target=target,
        line_counters=_LINE_COUNTERS,
        pieces=_CLAIMS_PER_WORKER,
        turn_ticks=_TURN_TICKS,
        newcomer=Waiting.NEWCOMER.value,
    )
