"""What a device offers its kernels, and how to make it pass for a smaller one."""

from __future__ import annotations

import attrs

from armpy.errors import BackendError
from armpy_opencl.cl_api import cl

_SIZES = ("work_group", "local_memory", "largest_allocation", "argument_bytes")
_FEATURES = ("float64", "int64", "local_memory", "denormals")
_VENDORS = {
    "nvidia": "nvidia",
    "advanced micro": "amd",
    "amd": "amd",
    "intel": "intel",
    "qualcomm": "qualcomm",
    "apple": "apple",
    "arm": "arm",
}


@attrs.frozen
class Limits:
    """A device's sizes and features. `work_group` counts work-items, and the other sizes bytes."""

    work_group: int
    local_memory: int
    largest_allocation: int
    argument_bytes: int
    #: Whether local memory is faster than global. A processor says so, to test kernels that use it.
    has_local_memory: bool
    has_float64: bool
    has_int64: bool
    has_denormals: bool
    vendor: str

    @classmethod
    def of(cls, device: cl.Device, is_cpu: bool) -> Limits:
        extensions, maker = device.extensions.split(), "" if is_cpu else device.vendor.casefold()
        return cls(
            work_group=min(device.max_work_group_size, device.max_work_item_sizes[0]),
            local_memory=device.local_mem_size,
            largest_allocation=device.max_mem_alloc_size,
            argument_bytes=device.max_parameter_size,
            has_local_memory=is_cpu or device.local_mem_type == cl.device_local_mem_type.LOCAL,
            has_float64="cl_khr_fp64" in extensions,
            has_int64=device.profile == "FULL_PROFILE" or "cles_khr_int64" in extensions,
            has_denormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
            vendor=next((name for part, name in _VENDORS.items() if part in maker), "other"),
        )

    def lowered(self, text: str) -> Limits:
        """Apply a list such as "no_float64,work_group=64". No limit is ever raised."""
        changes: dict = {}
        for item in filter(None, map(str.strip, text.split(","))):
            name, _, value = item.partition("=")
            if item in (f"no_{feature}" for feature in _FEATURES):
                changes[item.replace("no_", "has_", 1)] = False
            elif name in _SIZES and value.isdecimal() and int(value):
                changes[name] = min(int(value), getattr(self, name))
            elif name == "vendor" and value in (*_VENDORS.values(), "other"):
                changes[name] = value
            else:
                known = [*(f"no_{each}" for each in _FEATURES), *(f"{each}=N" for each in _SIZES)]
                vendors = "|".join(dict.fromkeys([*_VENDORS.values(), "other"]))
                raise BackendError(
                    f"{item!r} is not a device limit; they are {', '.join(known)}, vendor={vendors}"
                )
        if "has_int64" in changes:  # OpenCL has no float64 without int64
            changes["has_float64"] = False
        return attrs.evolve(self, **changes)
