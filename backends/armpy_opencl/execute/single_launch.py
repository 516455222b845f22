"""Runs all the launches of a plan as one kernel, on a device that is the host's processor.

Between two kernels a driver's threads go to sleep and are woken again, which takes longer than a
small layer does. Here they stay awake: they share out each launch's tasks, and spin until all are
done. The kernel reads a table of steps, in which buffers appear as their addresses.
"""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from armpy_opencl.cl_api import cl, device_errors
from armpy_opencl.codegen.target import Target
from armpy_opencl.compile.programs import progress
from armpy_opencl.compile.templates import Body, lookup
from armpy_opencl.device.deferred_errors import Fault
from armpy_opencl.device.device import Device
from armpy_opencl.execute import binding
from armpy_opencl.execute.addresses import buffer_addresses
from armpy_opencl.execute.launch import Launches
from armpy_opencl.execute.source import launch_body, scalar_argument

#: The space of one counter, in int32s. It is two cache lines, which processors fetch together.
_LINE_COUNTERS = 32
#: A worker claims a launch's tasks in about this many pieces, and short tasks at least 256 at once.
_CLAIMS_PER_WORKER, _LEAST_FINE_CLAIM = 16, 256


def enqueuer(device: Device, launches: Launches) -> Callable[[], None]:
    """A function that enqueues the launches, like `binding.enqueuer`."""
    keys = [launch_body(launch, device.target) for launch in launches]
    examples = dict(zip(keys, launches, strict=True))
    numbers = {key: number for number, key in enumerate(sorted(examples))}
    bodies = tuple(
        launch_body(examples[key], device.target, f"k{n}_") for key, n in numbers.items()
    )
    source = _source(bodies, device.target)
    if device.programs.needs_compiling(source):
        progress.info("compiling %d kernels as one program", len(bodies))

    faults = {each.fault: Fault(device.context, each.fault) for each in launches if each.fault}
    workers = (
        device.compute_units if any(each.coarse and each.tasks > 1 for each in launches) else 1
    )
    with device_errors("prepare a plan's arguments"):
        table = _table(device, launches, [numbers[key] for key in keys], faults, workers)
        counters = np.zeros((len(launches) * (workers + 1) + 1) * _LINE_COUNTERS, np.int32)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(device.context, flags, hostbuf=each) for each in (table, counters)]
    with device_errors("prepare a plan's kernel"), device.programs.first_use(source):
        kernel = cl.Kernel(device.programs.get(source), "run_steps")
        kernel.set_args(*buffers, np.int32(0))
        bound = binding.BoundLaunch(
            (launches, buffers), kernel, (workers,), (1,), tuple(faults.values())
        )
        binding.rehearse(device, source, bound)
        kernel.set_arg(2, np.int32(len(launches)))
    run = binding.enqueuer(device, [bound])
    weakref.finalize(run, _outlast_kernel, device.queue, os.getpid(), bound)
    return run


def _outlast_kernel(queue: cl.CommandQueue, process: int, kept: binding.BoundLaunch) -> None:
    """OpenCL keeps a running kernel's arguments alive, but not buffers passed as addresses."""
    if process == os.getpid():  # a forked child would wait for ever
        queue.finish()


@functools.lru_cache(maxsize=64)
def _source(bodies: tuple[Body, ...], target: Target) -> str:
    template = lookup.get_template("single_launch.cl.mako")
    return template.render(bodies=bodies, target=target, line_counters=_LINE_COUNTERS)


def _table(
    device: Device,
    launches: Launches,
    numbers: Sequence[int],
    faults: dict[str, Fault],
    workers: int,
) -> np.ndarray:
    """For each launch: its body's number, tasks, tasks per claim, argument count and arguments."""
    handles = [buffer.handle for launch in launches for buffer in launch.buffers.values()]
    roots = [handle.root for handle in handles] + [fault.buffer for fault in faults.values()]
    address_of = buffer_addresses(device, list(dict.fromkeys(roots)))
    slots: list[int] = []
    for launch, number in zip(launches, numbers, strict=True):
        arguments = [
            *(
                address_of[each.handle.root] + each.handle.offset
                for each in launch.buffers.values()
            ),
            *(
                int.from_bytes(scalar_argument(value).tobytes(), "little")
                for value in launch.scalars.values()
            ),
            *([address_of[faults[launch.fault].buffer]] if launch.fault else []),
        ]
        grain = launch.tasks // (workers * _CLAIMS_PER_WORKER)
        grain = max(grain, 1 if launch.coarse else _LEAST_FINE_CLAIM)
        slots += [number, launch.tasks, grain, len(arguments), *arguments]
    return np.array(slots, np.uint64)
