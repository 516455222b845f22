"""The table of OpenCL drivers that need workarounds. Each has a folder beside this file."""

from __future__ import annotations

from armpy_opencl.cl_api import cl
from armpy_opencl.pocl.workarounds import PoclWorkarounds
from armpy_opencl.workarounds import Workarounds

DRIVERS: tuple[type[Workarounds], ...] = (PoclWorkarounds,)


def workarounds_for(device: cl.Device) -> Workarounds:
    return next((each for each in DRIVERS if each.apply_to(device)), Workarounds)(device)
