"""Chooses how a plan's launches run: on the driver's threads, or by a direct call on the caller's.

Which is quicker depends on the work, the cores and what else the machine is doing, so it is timed.
Both run the same machine code on the same tasks, and the choice changes no result.
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Sequence

import attrs
from cachetools import LRUCache

from armpy_opencl.device.device import Device
from armpy_opencl.execute.direct_call import DirectCall, this_thread
from armpy_opencl.execute.separate_launches import SeparateLaunches
from armpy_opencl.execute.single_launch import SingleLaunch
from armpy_opencl.memory.host_memory import wait_for

#: So many runs are timed each way. That is repeated after `_SETTLED_RUNS` others.
_TRIALS, _SETTLED_RUNS = 4, 2048
#: Launches that take longer on the driver's threads have too little to gain from a direct call.
_MOST_SECONDS = 1e-3
#: A direct call wins if it takes less than so many times as long, since it keeps one core busy.
_ALLOWANCE = 1.1
_KEPT_RACES = 64


@attrs.define(on_setattr=attrs.setters.NO_OP)
class _Race:
    """The times of the latest trials at some sizes: first of enqueued runs, then of direct ones."""

    enqueued: list[float] = attrs.Factory(list)
    direct: list[float] = attrs.Factory(list)
    direct_wins: bool = False
    #: Until the next trials.
    runs_left: int = 0

    @property
    def is_short(self) -> bool:
        """Whether direct calls are worth a trial. Other sessions may have delayed enqueued runs."""
        return self.direct_wins or min(self.enqueued) < _MOST_SECONDS

    def settle(self) -> None:
        self.direct_wins = min(self.direct, default=math.inf) < _ALLOWANCE * min(self.enqueued)
        self.enqueued, self.direct, self.runs_left = [], [], _SETTLED_RUNS


class Dispatcher:
    """Runs launches in the way that has been quicker for requests of about the same sizes.

    Args:
        device: Where they run.
        kernels: The launches as the driver runs them. The caller reshapes these too.
    """

    def __init__(self, device: Device, kernels: SingleLaunch | SeparateLaunches) -> None:
        self._device, self._kernels, self._enqueue = device, kernels, kernels.run
        #: Whether the direct call's table has the handles' present addresses, and the sizes.
        self._has_buffers = self._has_sizes = False
        self._values: Sequence[int] = ()
        self._scale: list[int] = []
        self._race = _Race()
        self._races: LRUCache[tuple[int, ...], _Race] = LRUCache(_KEPT_RACES)

    def reshape(self, values: Sequence[int], moved: bool) -> None:
        """Note a request's sizes. Those between the same powers of two share their trials."""
        self._has_buffers, self._has_sizes = self._has_buffers and not moved, False
        self._values = values
        if (scale := [int(each).bit_length() for each in values]) != self._scale:
            self._race, self._scale = self._races.setdefault(tuple(scale), _Race()), scale

    def run(self) -> None:
        race = self._race
        if not race.runs_left:
            return self._trial(race)
        race.runs_left -= 1
        if race.direct_wins and (direct := self._ready_call()):
            return direct.run()
        return self._enqueue()

    def _trial(self, race: _Race) -> None:
        if len(race.enqueued) < _TRIALS:
            race.enqueued.append(self._timed(self._enqueue))
        elif race.is_short and (direct := self._ready_call()):
            race.direct.append(self._timed(direct.run))
            if len(race.direct) >= _TRIALS:
                race.settle()
        else:
            race.settle()
            self._enqueue()

    def _timed(self, run: Callable[[], None]) -> float:
        wait_for(self._device)
        start = time.perf_counter()
        run()
        wait_for(self._device)
        return time.perf_counter() - start

    @functools.cached_property
    def _direct(self) -> DirectCall | None:
        """A plan that is long, or that runs only a few times, never needs this."""
        return DirectCall.of(self._device, self._kernels)

    def _ready_call(self) -> DirectCall | None:
        """The direct call with its table up to date, if there is one that this thread can make."""
        direct = self._direct
        if not direct or not this_thread.has_room:
            return None
        if not self._has_sizes:
            if not self._has_buffers:
                direct.find_buffers()
            direct.reshape(self._values)
            self._has_buffers = self._has_sizes = True
        return direct
