"""What the options `tuning_file` and `tune` do when a network is planned."""

from __future__ import annotations

import functools
import logging

from armpy import Network
from armpy.network.resizing import sizes_of, with_values
from armpy_opencl.compile import disk_cache
from armpy_opencl.tuning.nearest_shape import nearest_keys
from armpy_opencl.tuning.problems import problems_of
from armpy_opencl.tuning.trial import TunableBackend, stores_half
from armpy_opencl.tuning.tuner import Tuner
from armpy_opencl.tuning.tuning_file import Entry, Setup, TuningFile

_log = logging.getLogger("armpy")


class Tuning:
    """A backend's tuning file, read when first needed, and its tuner if it has a budget."""

    def __init__(self, backend: TunableBackend) -> None:
        self._scheduler = scheduler = backend.scheduler
        device, named, budget = (
            scheduler.device,
            scheduler.settings.tuning_file,
            scheduler.settings.tune,
        )
        path = named or (disk_cache.tuning_file() if budget else disk_cache.readable_tuning_file())
        schedule = device.schedule + (" float16" if stores_half(backend) else "")
        setup = Setup(device.name, device.cl.driver_version, device.target.name, schedule)
        self._file = TuningFile(path, setup, named=bool(named))
        if budget:
            self._file.check_writable()
        self.tuner = Tuner(backend, self._file, budget) if budget else None

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        return self._file.read(expect_setup=not self.tuner)

    def choose(self, network: Network) -> None:
        """Give the scheduler its choices for a network that is about to be scheduled."""
        entries = self.entries
        if not (entries or self.tuner):
            return
        free = network if sizes_of(network) else None
        if free:  # it is tuned at the sizes of the request that is being planned
            network = with_values(free, [variable.example for variable in free.sizes.variables])
        problems = problems_of(network, self._scheduler)
        stale = [p.key for p in problems if p.key in entries and not p.choice_in(entries[p.key])]
        if stale:
            _log.warning(
                "ignoring %d stale choices in the tuning file %s: they are not on offer here",
                len(stale),
                self._file.path,
            )
        for key in stale:
            del entries[key]
        if self.tuner:
            self.tuner.tune(network, problems, entries)
        stand_ins = nearest_keys(free, entries) if free else {}
        for problem in problems:
            entry = entries.get(stand_ins.get(problem.key, problem.key))
            if not (entry and entry.confirmed):
                continue
            # With free sizes the default differs from the one that the tuner has found best.
            if (entry.choice or problem.key in stand_ins) and (choice := problem.choice_in(entry)):
                self._scheduler.choices[problem.key] = choice
