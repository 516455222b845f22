"""A plan with memory and workloads."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence

from armpy.backend import ITensorHandle
from armpy.errors import reporting_memory
from armpy.network import Placement
from armpy.optimizer import Plan, Stage
from armpy.optimizer.stages import DrivenStep
from armpy.runtime.drivers import Resources, create_driver
from armpy.runtime.stages import LoadedStage, load_stage
from armpy.runtime.values import DeviceValue, Value
from armpy.sizes.conditions import Conditions


class MismatchError(Exception):
    """A reading has failed the plan's guards, so the request needs another plan."""


class _StageStep:
    def __init__(self, stage: LoadedStage) -> None:
        self.stage = stage
        #: The stage's outputs as of its last run, and the values that stand for them.
        self._outputs: list[tuple[str, ITensorHandle]] = []
        self._results: dict[str, Value] = {}

    def run(self, values: dict[str, Value], variables: list[int]) -> None:
        stage = self.stage
        stage.reshape(variables)
        if stage.outputs is not self._outputs:
            self._results = {name: DeviceValue.of(x, stage.backend) for name, x in stage.outputs}
            self._outputs = stage.outputs
        for name, handle in stage.inputs:
            if isinstance(value := values[name], DeviceValue):
                value.handle.copy_to(handle)
            else:
                handle.write(value)
        stage.run()
        values.update(self._results)

    def settle(self) -> None:
        for _, handle in self._outputs:
            with contextlib.suppress(Exception):
                handle.read()


class _DriverStep:
    def __init__(self, step: DrivenStep, resources: Resources) -> None:
        self._step, self.number = step, step.descriptor.reading
        self.driver = create_driver(step.descriptor, resources)

    def run(self, values: dict[str, Value], variables: list[int]) -> tuple[int, ...]:
        inputs = [values[x] if isinstance(x, str) else x.value for x in self._step.inputs]
        outputs, reading = self.driver.run(inputs, variables)
        values.update(zip(self._step.outputs, outputs, strict=False))
        return reading


class LoadedNetwork:
    """Runs one plan. It checks no input and is not thread-safe: a Session sees to both."""

    @reporting_memory()
    def __init__(self, plan: Plan, resources: Resources | None = None) -> None:
        self.plan = plan
        resources = resources or Resources(plan.backends)
        self._steps = [
            _StageStep(load_stage(step, resources.weights))
            if isinstance(step, Stage)
            else _DriverStep(step, resources)
            for step in plan.steps
        ]
        self.stages = [step.stage for step in self._steps if isinstance(step, _StageStep)]
        #: Made last, because creating workloads may add guards.
        self.conditions = Conditions(plan.network.sizes)
        self._passed_names = [(name, f"in:{name}") for name in plan.network.inputs]
        self._initial = {state.name: state.initial for state in plan.network.states}

    def __repr__(self) -> str:
        return f"<LoadedNetwork of {self.plan}>"

    @property
    def placement(self) -> list[Placement]:
        """The plan's placement, and that of the branches and loops that have run."""
        drivers = (step.driver for step in self._steps if isinstance(step, _DriverStep))
        return [*self.plan.placement, *(each for driver in drivers for each in driver.placement)]

    def run(
        self,
        inputs: Mapping[str, Value],
        input_sizes: Sequence[int],
        observed: dict[int, tuple[int, ...]],
    ) -> dict[str, Value]:
        """Start the work, and give the outputs, which last until the next run.

        The inputs must pass the plan's guards, and a state that is left out has its initial value.
        Each reading is entered in `observed`.

        Raises:
            MismatchError: A reading does not fit this plan.
        """
        values, variables = {}, list(input_sizes)
        for name, passed in self._passed_names:
            values[passed] = inputs[name] if name in inputs else self._initial[name]
        try:
            for step in self._steps:
                if isinstance(step, _StageStep):
                    step.run(values, variables)
                    continue
                reading = observed[step.number] = step.run(values, variables)
                if not self.conditions.admit_reading(step.number, reading, variables):
                    raise MismatchError
        except MismatchError:
            raise
        except BaseException:
            self.settle()
            raise
        results = {}  # a loop is quicker than a comprehension before Python 3.12
        for name, source in self.plan.results.items():
            results[name] = values[source] if isinstance(source, str) else source.value
        return results

    def settle(self) -> None:
        """Wait for what a failed run has started, and drop the errors that it has yet to report."""
        for step in self._steps:
            if isinstance(step, _StageStep):
                step.settle()
