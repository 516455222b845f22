"""Starts the installed OpenCL drivers, and lists their devices."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import TypeVar

from armpy_opencl.cl_api import cl, claim_drivers
from armpy_opencl.workarounds_table import DRIVERS

_Item = TypeVar("_Item")


def all_devices() -> dict[str, cl.Device]:
    """Every device, by its position "platform:device"."""
    claim_drivers()
    return _find_devices()


def describe_devices() -> list[str]:
    return [
        f"{position} {each.name.strip()} ({each.platform.name} {each.driver_version})"
        for position, each in all_devices().items()
    ]


@functools.cache
def _find_devices() -> dict[str, cl.Device]:
    with contextlib.ExitStack() as stack:
        for driver in DRIVERS:
            stack.enter_context(driver.while_drivers_start())
        return {
            f"{i}:{j}": device
            for i, platform in enumerate(_listed(cl.get_platforms))
            for j, device in enumerate(_listed(platform.get_devices))
        }


def _listed(query: Callable[[], Iterable[_Item]]) -> list[_Item]:
    try:
        return list(query())
    except cl.Error:  # OpenCL reports an empty list as an error
        return []
