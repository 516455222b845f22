"""Chooses an OpenCL device and the target that its kernels are written for."""

from __future__ import annotations

import copy
import functools
import logging
import shutil
import threading

import attrs
import numpy as np

from armpy.errors import BackendError, DeviceError
from armpy_opencl.codegen.isa.targets import available_targets
from armpy_opencl.codegen.target import Target
from armpy_opencl.compile.programs import Programs
from armpy_opencl.compile.templates import KERNEL_NAME, probe_source
from armpy_opencl.device.driver import (
    HOW_TO_GET_A_DEVICE,
    all_devices,
    cl,
    device_errors,
    is_pocl,
    refuse_forked_child,
)
from armpy_opencl.device.faults import PendingFaults
from armpy_opencl.device.limits import Limits
from armpy_opencl.options import Settings
from armpy_opencl.pocl.processor import name_unknown_processor
from armpy_opencl.trust.verdicts import Verdicts

_PROBE = "probe"

_opening = threading.Lock()


class Device:
    """A device with its context, its one in-order queue and its compiled programs."""

    def __init__(
        self, device: cl.Device, target: str | None, schedule: str | None, limits: str
    ) -> None:
        self.cl = device
        self.name = device.name.strip()
        self.is_cpu = _is_cpu(device)
        self.is_pocl = is_pocl(device)
        #: The family of kernels and tiles: "cpu" or "gpu".
        self.schedule = schedule or ("cpu" if self.is_cpu else "gpu")
        self.limits = Limits.of(device, self.is_cpu).lowered(limits)
        self.has_float64, self.has_int64 = self.limits.has_float64, self.limits.has_int64
        self.vendor = self.limits.vendor
        self.compute_units = device.max_compute_units
        if self.is_pocl and self.is_cpu:
            if not shutil.which("ld"):  # PoCL would abort the process
                raise BackendError("PoCL needs the linker `ld` on the PATH; install binutils")
            name_unknown_processor(device)
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        self.programs = Programs(self.context, self._build_options())
        self.faults = PendingFaults()
        self.target, self.verdicts = self._choose_target(target)

    def for_checks(self) -> Device:
        """This device for armpy's own use: with faults apart from a run's, and its real sizes."""
        twin = copy.copy(self)
        twin.faults, twin.limits = PendingFaults(), self._with_real_sizes()
        return twin

    def _with_real_sizes(self) -> Limits:
        """The limits, less the imitated ones that change no kernel."""
        return attrs.evolve(
            self.limits,
            largest_allocation=self.cl.max_mem_alloc_size,
            argument_bytes=self.cl.max_parameter_size,
        )

    def _build_options(self) -> list[str]:
        wanted = {
            "-cl-std=CL1.2": self.schedule == "gpu",
            "-DNARROW_INDEX": self.schedule == "gpu" or not self.has_int64,
            "-cl-denorms-are-zero": not self.limits.has_denormals,
        }
        return [option for option, applies in wanted.items() if applies]

    def _choose_target(self, name: str | None) -> tuple[Target, Verdicts]:
        """The first target on which a simple kernel gives the right values."""
        on_host = self.is_pocl and self.is_cpu and self.schedule == "cpu" and self.has_int64
        offered = available_targets(on_host)
        candidates = [target for target in offered if name in (None, target.name)]
        if not candidates:
            known = ", ".join(target.name for target in offered)
            raise BackendError(f"{self.name} has no target {name!r}; its targets: {known}")
        problems: dict[str, str] = {}
        for target in candidates:
            verdicts = Verdicts(
                self.programs._identity, self._with_real_sizes(), self.schedule, target
            )
            try:
                if verdicts.get(_PROBE) is None:
                    verdicts.record(_PROBE, self._probe_is_right(target))
                problem = "" if verdicts.get(_PROBE) else "gives wrong values for a simple kernel"
            except DeviceError as error:
                problem = f"cannot compile kernels: {error}"
            if not problem:
                for failed, why in problems.items():
                    reason = f"with {failed}, {self.name} {why}"
                    _warn_once(f"GpuAcc uses the target {target.name}, because {reason}")
                return target, verdicts
            problems[target.name] = problem
        raise BackendError(f"{self.name} {problem}")

    def _probe_is_right(self, target: Target) -> bool:
        source, values = probe_source(target), np.array([2, -3, 0.5, 7], np.float32)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        with device_errors("run a kernel"), self.programs.first_use(source):
            buffer = cl.Buffer(self.context, flags, hostbuf=values)
            kernel = cl.Kernel(self.programs.get(source), KERNEL_NAME)
            kernel.set_args(np.int32(0), buffer)
            self.programs.rehearse(source, self.queue, kernel, 4, 1)
            kernel.set_arg(0, np.int32(3))
            cl.enqueue_nd_range_kernel(self.queue, kernel, (4,), (1,)).wait()
            cl.enqueue_copy(self.queue, values, buffer)
        return values.tolist() == [5, 10, 1.25, 7]  # x * x + 1, for all but the last


def get_device(settings: Settings) -> Device:
    """The best working device among those that the settings name. Each is opened once a process."""
    choice = settings.device
    refuse_forked_child()  # before the lock, which a thread of the parent may have held
    with _opening:
        devices = all_devices()
        if not devices:
            raise BackendError(f"there is no OpenCL device; {HOW_TO_GET_A_DEVICE}")
        chosen = [each for at, each in devices.items() if not choice or _matches(choice, at, each)]
        if not chosen:
            known = "; ".join(describe_devices())
            raise BackendError(f"no OpenCL device matches {choice!r}; the devices: {known}")
        reasons: list[str] = []
        for device in sorted(chosen, key=_rank):
            try:
                with device_errors(f"open {device.name.strip()}"):
                    opened = _open(device, settings.target, settings.schedule, settings.limits)
            except (BackendError, DeviceError) as error:
                reasons.append(str(error))
            else:
                for reason in reasons:
                    _warn_once(f"GpuAcc uses {opened.name}, because {reason}")
                return opened
        raise BackendError("; ".join(dict.fromkeys(reasons)))


def describe_devices() -> list[str]:
    return [
        f"{position} {each.name.strip()} ({each.platform.name} {each.driver_version})"
        for position, each in all_devices().items()
    ]


_open = functools.cache(Device)
_warn_once = functools.cache(logging.getLogger("armpy").warning)


def _rank(device: cl.Device) -> int:
    """The lowest is the default. Other kinds of device, such as FPGA emulators, come last."""
    if device.type & cl.device_type.GPU:
        return 1 if _shares_memory(device) else 0
    if _is_cpu(device):
        return 2 if is_pocl(device) else 3  # only PoCL gets the targets that run on the host
    return 4


def _is_cpu(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU)


def _shares_memory(device: cl.Device) -> bool:
    """Tells an integrated GPU from a discrete one, which is faster as a rule."""
    try:
        return bool(device.host_unified_memory)
    except cl.Error:  # the query is deprecated
        return False


def _matches(choice: str, position: str, device: cl.Device) -> bool:
    """A choice is "platform:device" or either alone; each part is a number or part of a name."""

    def fits(part: str, number: str, name: str) -> bool:
        return part == number if part.isdigit() else part.casefold() in name.casefold()

    platform_number, device_number = position.split(":")
    first, colon, second = choice.partition(":")
    if fits(first, platform_number, device.platform.name):
        return fits(second, device_number, device.name)
    is_position = first.isdigit() and (colon or len(first) == 1)
    return not is_position and choice.casefold() in device.name.casefold()
