"""Keeps a session to some of a processor's cores, by giving its queue a sub-device."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from typing import Any

import attrs

from armpy_opencl.cl_api import cl


@attrs.frozen(eq=False)
class CoreGroup:
    """A sub-device. Its cores count as taken for as long as this object lives."""

    parent: cl.Device
    cl: cl.Device
    cores: range


_taken: weakref.WeakSet[CoreGroup] = weakref.WeakSet()
_lock = threading.Lock()


def take_cores(device: cl.Device, count: int) -> CoreGroup:
    """The group of so many cores that other sessions use least. Raises `cl.Error`."""
    with _lock:
        taken = [core for each in _taken if each.parent == device for core in each.cores]
        groups = [
            CoreGroup(device, part, range(number * count, (number + 1) * count))
            for number, part in enumerate(_parts(device, count))
        ]
        first = os.getpid() % len(groups)  # a server's worker processes should not all agree
        chosen = min(groups[first:] + groups[:first], key=lambda x: sum(map(taken.count, x.cores)))
        _taken.add(chosen)
        return chosen


@functools.cache
def _parts(device: cl.Device, count: int) -> list[cl.Device]:
    properties: list[Any] = [cl.device_partition_property.EQUALLY, count]
    return list(device.create_sub_devices(properties))
