"""Finds a request's plan on disk, or puts it there. Whatever goes wrong here costs only time."""

from __future__ import annotations

import logging
import pickle
from pathlib import Path
from typing import Any, cast

import attrs

from armpy.backend import WorkloadError
from armpy.backend.plan_caching import CachesPlans
from armpy.caches import entries, plan_files
from armpy.errors import reporting_memory
from armpy.formats.model import Model, Request
from armpy.optimizer import Plan, Stage
from armpy.runtime.drivers import Resources
from armpy.runtime.loaded_network import LoadedNetwork
from armpy.runtime.plan_cache.pickling import pickled, pickled_plan, unpickled_plan, weights_of
from armpy.runtime.plan_cache.weights import (
    DamagedWeightsError,
    Places,
    WeightsFile,
    write_weights,
)
from armpy.sizes import FreeSizes
from armpy.sizes.conditions import Conditions

#: One key has up to so many plans, for free sizes that pass different guards.
_PLANS_PER_KEY = 8

_log = logging.getLogger("armpy")


@attrs.frozen
class _Entry:
    """What a plan's file holds."""

    #: The plan as it was before it was loaded, so that loading it again writes the same kernels.
    plan: bytes
    #: Its free sizes with all their guards, also those that loading adds.
    sizes: FreeSizes
    #: What each backend's `decisions` gave.
    decisions: list[Any]
    #: The name of a file beside this one, which plans with the same weights share.
    weights_file: str
    places: Places


class PlanCache:
    """The plans on disk that a request could have."""

    def __init__(self, model: Model, request: Request, resources: Resources) -> None:
        self._resources, sizes = resources, model.input_sizes(request)
        self._example = sizes.values
        self._backends = [x for x in resources.backends if isinstance(x, CachesPlans)]
        shapes = {**request.shapes, **request.state_shapes}
        fixed_sizes = [
            [size for size, variable in zip(shapes[name], axes, strict=True) if variable is None]
            for name, axes in sizes.layout.items()
        ]
        inputs = model.inputs, model.optional_inputs, sizes.layout, fixed_sizes
        backend_keys = self._backend_keys()
        self._key = backend_keys and entries.key_of(model.content_key, inputs, backend_keys)
        self._names = [f"{self._key}-{at}{plan_files.PLAN}" for at in range(_PLANS_PER_KEY)]
        #: The user's files that have been tried in vain, and are the first to be replaced.
        self._useless: list[str] = []
        #: A new plan, and its bytes from before it was loaded.
        self._noted: tuple[Plan, bytes] | None = None

    def _backend_keys(self) -> list[str | None] | None:
        keys = [backend.plan_key(self._example) for backend in self._backends]
        return keys if all(keys) and len(keys) == len(self._resources.backends) else None

    @reporting_memory()
    def load(self) -> LoadedNetwork | None:
        """A cached plan whose guards the request passes, ready to run."""
        for folder in plan_files.readable_folders() if self._key else ():
            for path in filter(plan_files.last_use, (folder / name for name in self._names)):
                entry: _Entry | None = entries.load(path)
                if entry and not Conditions(entry.sizes).admit_inputs(self._example):
                    continue
                if entry and (loaded := self._loaded(entry, folder / entry.weights_file)):
                    plan_files.mark_used(path, folder / entry.weights_file)
                    _log.debug("the plan comes from %s", path)
                    return loaded
                if folder == plan_files.own_folder():
                    self._useless.append(path.name)
        return None

    def _loaded(self, entry: _Entry, weights: Path) -> LoadedNetwork | None:
        if not all(x.adopt(own) for x, own in zip(self._backends, entry.decisions, strict=True)):
            return None
        file = WeightsFile(weights, entry.places)
        try:
            plan = unpickled_plan(entry.plan, self._resources.backends, file.read)
        except Exception as error:  # pickle has errors of many kinds
            _log.info("ignoring a cached plan: %r", error)
            return None
        for stage in plan.stages:
            cast(CachesPlans, stage.backend).expect(stage.network)
        try:
            _kept_alive = file.preload(plan, self._resources.weights)
            return LoadedNetwork(plan, self._resources)
        except (DamagedWeightsError, WorkloadError) as error:
            _log.info("ignoring a cached plan: %s", error)
            return None

    def note(self, plan: Plan) -> None:
        """Take a copy of a new plan before it is loaded, if it is one that can be kept."""
        if self._key and _is_complete(plan) and _weight_bytes(plan) < plan_files.most_bytes():
            try:
                self._noted = plan, pickled_plan(plan)
            except Exception as error:  # pickle has errors of many kinds
                _log.info("the plan is not cached: %r", error)

    def store(self, plan: Plan) -> None:
        """Write the plan that was noted, if it has been loaded without any failure."""
        if not (self._noted and self._noted[0] is plan and self._backend_keys()):
            return
        try:
            name, places = self._store_weights(plan)
            decisions = [backend.decisions() for backend in self._backends]
            data = pickled(_Entry(self._noted[1], plan.network.sizes, decisions, name, places))
            oldest = min(
                self._names, key=lambda name: plan_files.last_use(plan_files.own_folder() / name)
            )
            entries.store(next(iter(self._useless), oldest), data)
        except (OSError, MemoryError, AttributeError, pickle.PicklingError) as error:
            _log.info("the plan is not cached: %r", error)

    def _store_weights(self, plan: Plan) -> tuple[str, Places]:
        name = entries.key_of(self._key, [x.key for x in weights_of(plan)]) + plan_files.WEIGHTS
        with plan_files.writing(name, _weight_bytes(plan)) as file:
            return name, write_weights(file, plan, self._resources.weights)


def _is_complete(plan: Plan) -> bool:
    """Whether runs need nothing of the model but the plan, and only armpy's own code made that.

    A driven layer, or a stage that is rebuilt for each shape, goes on planning while it runs.
    """
    return all(isinstance(step, Stage) and not step.template for step in plan.steps) and all(
        type(layer.descriptor).__module__.startswith("armpy.") for layer in plan.network.layers
    )


def _weight_bytes(plan: Plan) -> int:
    return sum({x.key: tensor.info.nbytes for x, (tensor, _) in weights_of(plan).items()}.values())
