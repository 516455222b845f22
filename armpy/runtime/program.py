"""Runs a model on any inputs, with the plan whose guards they pass."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from armpy.backend import WorkloadError
from armpy.errors import UnsupportedError
from armpy.formats.body_model import PlannedInputs
from armpy.formats.model import InputSizes, Layout, Model, Request
from armpy.network.driven import MOST_READ_VALUES
from armpy.optimizer import Plan
from armpy.runtime.drivers import Resources
from armpy.runtime.loaded_network import LoadedNetwork, MismatchError
from armpy.runtime.planning import (
    UnobservedError,
    load_plan,
    load_probe,
    plan_first_request,
    plan_request,
)
from armpy.runtime.replay import Recording, Source, UnrepeatableError
from armpy.runtime.states import States
from armpy.runtime.values import Value
from armpy.sizes.free_sizes import Observed
from armpy.tensor import Shape

_KEPT_PLANS = 16
#: A plan that has served none of so many runs gives up its memory.
_IDLE_RUNS = 64
#: How often a request may be started again without a new reading to show for it.
_MOST_SETBACKS = 8


@attrs.frozen(eq=False)
class KeptPlan:
    loaded: LoadedNetwork
    #: A request that leads to this plan. It holds no input's values.
    request: Request
    layout: Layout

    def variables_for(self, shapes: Mapping[str, Shape]) -> list[int] | None:
        """The sizes of some inputs and changed states, if those pass the plan's guards."""
        if shapes.keys() != self.layout.keys():
            return None
        variables: list[int] = []
        pairs = zip(self.layout.values(), map(shapes.__getitem__, self.layout), strict=True)
        for numbers, shape in dict.fromkeys(pairs):  # a decoder's many caches are all alike
            if len(shape) != len(numbers):
                return None
            for axis, number in enumerate(numbers):
                if number == len(variables):
                    variables.append(shape[axis])
                elif number is not None and variables[number] != shape[axis]:
                    return None
        return variables if self.loaded.conditions.admit_inputs(variables) else None


class Program:
    """A model with its most recently used plans. It is not thread-safe."""

    def __init__(self, model: Model, resources: Resources) -> None:
        self.model, self.resources = model, resources
        #: The most recently used comes first.
        self.plans: list[KeptPlan] = []
        #: The readings of the latest run.
        self.observed: dict[str, tuple[int, ...]] = {}
        #: The latest run's shapes, and their variables if those pass the first plan's guards.
        self._repeated: tuple[object, Sequence[int] | None] = (None, None)
        #: The `id` of the plan of each of the latest runs, if there are several plans.
        self._recent: list[int] = []

    def prepare(self) -> None:
        """Plan ahead of the first run, if the model has no free sizes and needs no values."""
        if self.model.has_fixed_inputs:
            shapes = {name: spec.static_shape or () for name, spec in self.model.inputs.items()}
            with contextlib.suppress(UnobservedError):
                self._plan(Request(shapes))

    def adopt(self, plan: Plan) -> None:
        """Load and keep a plan that the caller made with `optimize`."""
        if not plan.network.sizes.variables:  # otherwise its guards belong to another copy
            self._keep(Request.of(plan.network), load_plan(plan, self.resources))

    def run(
        self, inputs: Mapping[str, Value], states: States | None = None, delivers: bool = False
    ) -> dict[str, Value]:
        """Give the outputs and the states' next values. They last until the next run.

        An output may be one of the inputs. No input may be an output of this program's last run:
        pass a `detached` copy instead. The plan that has run is then the first of `plans`.
        `delivers` is as for `LoadedNetwork.run`.
        """
        if len(self.plans) > 1:
            self._release_idle_plans()
        shapes, given = {}, inputs
        for name, value in inputs.items():  # quicker than a comprehension before Python 3.12
            shapes[name] = value.shape
        if states:
            given = {**inputs, **states.values}
            shapes.update(states.changed_shapes)
        observed = self.observed = {}
        latest_shapes, variables = self._repeated
        if shapes != latest_shapes:
            variables = self.plans[0].variables_for(shapes) if self.plans else None
            self._repeated = (shapes, variables)
        if variables is not None:
            try:
                return self.plans[0].loaded.run(given, variables, observed, delivers)
            except (MismatchError, WorkloadError):
                pass
        request = Request(
            {name: value.shape for name, value in inputs.items()},
            state_shapes=dict(states.changed_shapes) if states else {},
        )
        sizes = self.model.input_sizes(request)
        results = self._search(request, sizes, given, observed, delivers)
        self._repeated = (shapes, sizes.values)
        return results

    def record(self, recording: Recording, inputs: Mapping[str, Source]) -> dict[str, Source]:
        """Write down the latest run, and give its outputs. Raises UnrepeatableError."""
        latest, *idle = (kept.loaded for kept in self.plans)
        # Memory is freed after so many runs, and replays are not counted.
        may_release = any(stage.may_release for each in idle for stage in each.stages)
        if may_release or any(stage.may_shrink for stage in latest.stages):
            raise UnrepeatableError
        return latest.record(recording, inputs)

    def _release_idle_plans(self) -> None:
        self._recent.append(id(self.plans[0]))
        if len(self._recent) >= _IDLE_RUNS:
            recent, self._recent = self._recent, []
            for kept in self.plans:
                if id(kept) not in recent:
                    kept.loaded.release()

    def _search(
        self,
        request: Request,
        sizes: InputSizes,
        given: Mapping[str, Value],
        observed: dict[str, tuple[int, ...]],
        delivers: bool,
    ) -> dict[str, Value]:
        """Try plans until one fits. Each that does not leaves a reading that rules it out."""
        self._repeated, setbacks = (None, None), 0
        unable: set[KeptPlan] = set()
        while setbacks <= _MOST_SETBACKS:
            known = len(observed)
            kept = self._find(sizes, observed, unable)
            is_new = kept is None
            try:
                if kept is None:
                    values = _small_values(request, given)
                    kept = self._plan(attrs.evolve(request, values=values, observed=observed))
                return kept.loaded.run(given, sizes.values, observed, delivers)
            except UnobservedError as error:
                with contextlib.suppress(MismatchError):
                    load_probe(error, self.resources).run(given, sizes.values, observed)
            except MismatchError:
                pass
            except WorkloadError:
                # A backend cannot take these sizes. A plan that is made for them falls back.
                if kept is None or (is_new and len(observed) <= known):
                    raise
                unable.add(kept)
            setbacks += len(observed) <= known
        raise UnsupportedError(
            "values that decide a shape or a branch change each time that they are computed"
        )

    def _find(
        self, sizes: InputSizes, observed: Observed, unable: set[KeptPlan]
    ) -> KeptPlan | None:
        for position, kept in enumerate(self.plans):
            is_candidate = kept.layout == sizes.layout and kept not in unable
            if is_candidate and kept.loaded.conditions.admit(sizes.values, observed):
                self.plans.insert(0, self.plans.pop(position))
                return kept
        return None

    def _plan(self, request: Request) -> KeptPlan:
        is_start = self.model.content_key and not self.resources.planned
        plan = plan_first_request if is_start else plan_request
        return self._keep(request, plan(self.model, request, self.resources))

    def _keep(self, request: Request, loaded: LoadedNetwork) -> KeptPlan:
        layout = self.model.input_sizes(request).layout
        kept = KeptPlan(loaded, Request.of(loaded.plan.network), layout)
        self.resources.planned.append(PlannedInputs.of(loaded.plan.network))
        self.plans = [kept, *self.plans[: _KEPT_PLANS - 1]]
        return kept


def _small_values(request: Request, given: Mapping[str, Value]) -> dict[str, np.ndarray]:
    small = (name for name, shape in request.shapes.items() if math.prod(shape) <= MOST_READ_VALUES)
    return {name: np.array(given[name]) for name in small}
