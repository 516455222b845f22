"""Chooses how a plan's launches run: on the driver's threads, or by a direct call on some cores.

Which is quickest depends on the work, the cores and what else the machine is doing, so it is timed.
All ways run the same machine code on the same tasks, and the choice changes no result.
"""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable, Sequence

from cachetools import LRUCache

from armpy_opencl.device.device import Device
from armpy_opencl.execute.direct_call import DirectCall
from armpy_opencl.execute.separate_launches import SeparateLaunches
from armpy_opencl.execute.single_launch import SingleLaunch
from armpy_opencl.memory.host_memory import wait_for
from armpy_opencl.thread_stacks import this_thread

#: A way to run is the number of workers in a direct call, or this.
_ENQUEUED = 0
#: So many runs are timed each way. With helpers, which may have to wake, it is twice as many.
_TRIALS = 4
#: The runs between two races. Their number grows for as long as the same way wins.
_FEWEST_SETTLED_RUNS, _MOST_SETTLED_RUNS = 128, 8192
#: Longer runs gain too little from a direct call, which cannot pause for other sessions.
_MOST_SECONDS = 4e-3
#: A run that cannot have the helpers stays with its caller if one core takes no longer than this.
_MOST_SECONDS_ALONE = 1e-3
#: A shorter run keeps the GIL. To win it back from a busy thread would take far longer.
_MOST_SECONDS_WITH_GIL = 2e-5
#: A way with fewer threads wins if it takes less than so many times as long, and so much more.
#: Its caller also finds the inputs and outputs in its own core's cache, which a trial does not see.
_ALLOWANCE, _ALLOWED_SECONDS = 1.03, 1e-6
_KEPT_RACES = 64


class _Race:
    """Tries the ways at some sizes: the driver's threads, and then ever fewer workers."""

    def __init__(self) -> None:
        #: The way that is on trial, or else the winner.
        self.way = _ENQUEUED
        self.call: Callable[[], object] | None = None
        #: Until the next trials.
        self.runs_left = 0
        #: The best way in these trials so far, and its time.
        self.leader, self.seconds = _ENQUEUED, math.inf
        self._times: list[float] = []
        self._winner, self._settled_runs = _ENQUEUED, _FEWEST_SETTLED_RUNS
        self._is_settled = False

    def start_trial(self) -> None:
        if self._is_settled:
            self.way, self.call, self._is_settled = _ENQUEUED, None, False

    def note(self, seconds: float, most_workers: Callable[[], int]) -> None:
        """Take a trial's time, and go on to the next way when it is due."""
        self._times.append(seconds)
        if len(self._times) < _TRIALS * (1 + (self.way > 1)):
            return
        way, best, self._times, self.call = self.way, min(self._times), [], None
        if way == _ENQUEUED:
            # Other sessions may have delayed these runs, so an earlier winner gets another trial.
            is_short = best < _MOST_SECONDS or self._winner != _ENQUEUED
            self.leader, self.seconds, self.way = way, best, most_workers() if is_short else 0
        elif best < _ALLOWANCE * self.seconds + _ALLOWED_SECONDS:
            self.leader, self.seconds, self.way = way, best, way // 2
        else:  # one worker may still win where helpers do harm
            self.way = int(way > 1 and self.seconds < _MOST_SECONDS_ALONE)
        if not self.way:
            self._settle()

    def _settle(self) -> None:
        longer = min(4 * self._settled_runs, _MOST_SETTLED_RUNS)
        self._settled_runs = longer if self.leader == self._winner else _FEWEST_SETTLED_RUNS
        self.way = self._winner = self.leader
        self.runs_left, self._is_settled = self._settled_runs, True


class Dispatcher:
    """Runs launches in the way that has been quickest for requests of about the same sizes.

    Args:
        device: Where they run.
        kernels: The launches as the driver runs them. The caller reshapes these too.
    """

    def __init__(self, device: Device, kernels: SingleLaunch | SeparateLaunches) -> None:
        self._device, self._kernels, self._enqueue = device, kernels, kernels.run
        self._has_own_table = isinstance(kernels, SeparateLaunches)
        #: Whether the direct call's table has the handles' present addresses, and the sizes.
        self._has_buffers = self._has_sizes = not self._has_own_table
        self._values: Sequence[int] = ()
        self._scale: list[int] = []
        self._race = _Race()
        self._races: LRUCache[tuple[int, ...], _Race] = LRUCache(_KEPT_RACES)

    def reshape(self, values: Sequence[int], moved: bool) -> None:
        """Note a request's sizes. Those between the same powers of two share their trials."""
        if self._has_own_table:
            self._has_buffers, self._has_sizes = self._has_buffers and not moved, False
        self._values = values
        if (scale := [int(each).bit_length() for each in values]) != self._scale:
            self._race, self._scale = self._races.setdefault(tuple(scale), _Race()), scale

    def run(self, is_trial: bool = False) -> None:
        race = self._race
        if race.runs_left:
            race.runs_left -= 1
        elif not is_trial:
            race.start_trial()
            return race.note(self._timed(), self._most_workers)
        direct = self._direct if race.way and this_thread.has_room else None
        if not direct:
            return self._enqueue()
        if not self._has_sizes:
            self._fill_table(direct)
        call = race.call or self._prepare_call(race, direct)
        direct.table.prepare_run()
        if race.way == 1:
            call()
            return None
        if direct.helpers.are_free:
            if call():
                return None
            direct.helpers.note_contention()
        is_short = race.seconds * race.way < _MOST_SECONDS_ALONE
        return self._alone() if is_short else self._enqueue()

    def _timed(self) -> float:
        wait_for(self._device)
        start = time.perf_counter()
        self.run(is_trial=True)
        wait_for(self._device)
        return time.perf_counter() - start

    @functools.cached_property
    def _direct(self) -> DirectCall | None:
        """A plan that is long, or that runs only a few times, never needs this."""
        return DirectCall.of(self._device, self._kernels)

    @functools.cached_property
    def _alone(self) -> Callable[[], None]:
        assert self._direct
        return self._direct.alone()

    def _most_workers(self) -> int:
        if not (direct := self._direct):
            return 0
        if not self._has_sizes:
            self._fill_table(direct)
        return direct.table.workers

    def _prepare_call(self, race: _Race, direct: DirectCall) -> Callable[[], object]:
        holds_gil = race.seconds < _MOST_SECONDS_WITH_GIL
        race.call = call = direct.helped(race.way) if race.way > 1 else direct.alone(holds_gil)
        return call

    def _fill_table(self, direct: DirectCall) -> None:
        if not self._has_buffers:
            direct.table.find_buffers()
        direct.table.reshape(self._values)
        self._has_buffers = self._has_sizes = True
