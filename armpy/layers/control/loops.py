"""Loop: a run repeats a body, which hands some values to its next step and gives rows of others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from armpy.errors import InvalidLayerError
from armpy.layers.control.bodies import Body, FunctionBody, Trial
from armpy.layers.control.results import Forecast, ForecastDescriptor, add_forecast_layer
from armpy.layers.control.sequences import contained_as
from armpy.layers.control.values import SEQUENCE, Value, containers_of
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Network, Tensor
from armpy.sizes import example, largest, same
from armpy.tensor import TensorInfo

_ENDLESS = 2**63 - 1


@attrs.frozen
class LoopDescriptor(ForecastDescriptor):
    """Repeats a body until a number of steps is reached, or its condition fails.

    The layer takes that number, the condition for the first step, the carried values and the values
    that every step reads. The body takes the step's number, the carried values and those others. It
    gives the condition for the next step, the carried values and one row for each further result.

    Attributes:
        carried: How many values are carried.
        rows: The type and shape of each row, for a loop that takes no step.
        lists_rows: Whether rows are collected in sequences, and not stacked along a new first axis.
        sizes: As for `IfDescriptor`.
    """

    body: Body
    carried: int
    rows: tuple[TensorInfo, ...] = ()
    lists_rows: bool = False
    sizes: tuple[int, ...] = ()


class StepResults(NamedTuple):
    #: Whether the loop goes on. None is always.
    going: Tensor | None
    carried: Sequence[Value]
    rows: Sequence[Value] = ()


#: Adds a step's layers to a network, given the step's number, the carried and the captured values.
Step = Callable[[Network, Tensor, Sequence[Value], Sequence[Value]], StepResults]


def loop(
    network: Network,
    step: Step,
    carried: Sequence[Value],
    captured: Sequence[Value] = (),
    *,
    trips: Tensor | int | None = None,
    going: Tensor | None = None,
    rows: Sequence[Forecast] = (),
    lists_rows: bool = False,
) -> list[Value]:
    """Add a loop, and return the final carried values, followed by the collected rows.

    Args:
        network: The network that the values belong to.
        step: It is called with other networks, and may use nothing of this one but its arguments.
        carried: The values that the first step gets.
        captured: The values that every step gets.
        trips: The most steps to take, or None for no limit.
        going: Whether to take the first step.
        rows: A guess at each row, in case the body cannot be built for the first step's shapes.
        lists_rows: As for `LoopDescriptor`.
    """
    if not carried and not rows:
        return []
    changing = [network.add_constant(np.int64(0)), *carried]
    count, row_count = len(carried), len(rows)
    body = FunctionBody(functools.partial(_build, step, count, row_count), changing, captured)
    inputs = body.inputs_among(*changing, *captured)
    trial = Trial(network, body, range(1, count + 1))
    forecasts, steps = [Forecast.like(each) for each in carried], None
    if trial.results is not None:
        forecasts = _final_values(trial, forecasts, trial.results[1 : count + 1])
        rows = [trial.forecast(each) for each in trial.results[count + 1 :]]
        if not isinstance(trips, Tensor | None) and _always(going) and _always(trial.results[0]):
            steps = largest(trips, 0)
    for at, each in enumerate(forecasts, 1):
        port = body.ports[at]  # it stays a port for the first step, whatever a later one needs
        sizes = each.sizes if len(each.sizes) == len(port.sizes) else (None,) * len(port.sizes)
        body.ports[at] = port.widened(port.dtype, example(sizes))

    blanks = tuple(TensorInfo([0 if x is None else x for x in y.sizes], y.dtype) for y in rows)
    descriptor = functools.partial(
        LoopDescriptor,
        body=body,
        carried=count,
        rows=blanks,
        lists_rows=lists_rows,
        sizes=body.sizes,
    )
    limits = [_as_tensor(network, trips), network.to_tensor(True if going is None else going)]
    for limit in limits:
        _require_single(limit)
    forecasts += [_collected(each, steps, lists_rows) for each in rows]
    unmoved = [
        *map(Forecast.like, carried),
        *(_collected(Forecast.guess(x.dtype, x.shape), 0, lists_rows) for x in blanks),
    ]
    alternatives = [unmoved] if steps is None else []
    return add_forecast_layer(network, descriptor, [*limits, *inputs[1:]], forecasts, alternatives)


def _build(
    step: Step, count: int, row_count: int, network: Network, arguments: Sequence[Value]
) -> list[Value]:
    number, before, captured = arguments[0], arguments[1 : count + 1], arguments[count + 1 :]
    assert isinstance(number, Tensor)
    going, after, rows = step(network, number, before, captured)
    if (len(after), len(rows)) != (count, row_count):
        found, wanted = len(after) + len(rows), count + row_count
        raise InvalidLayerError(f"its body has {found} results, not {wanted}")
    if any(map(containers_of, rows)):
        raise InvalidLayerError("its body gives a sequence where a tensor is expected")
    going = network.to_tensor(True if going is None else going)
    _require_single(going)
    return [going, *map(contained_as, after, map(containers_of, before)), *rows]


def _require_single(tensor: Tensor) -> None:
    if tensor.size != 1:
        raise InvalidLayerError(f"one value is expected, not {tensor.info}")


def _always(condition: Value | None) -> bool:
    if not isinstance(condition, Tensor):
        return condition is None
    return bool(condition.constant and condition.value.all())


def _as_tensor(network: Network, trips: Tensor | int | None) -> Tensor:
    if isinstance(trips, Tensor):
        return trips
    return sizes_as_tensor(network, _ENDLESS if trips is None else trips)


def _final_values(trial: Trial, first: list[Forecast], results: Sequence[Value]) -> list[Forecast]:
    """What is known of the carried values after any number of steps.

    A size is kept if one step keeps it, on the assumption that the other kept sizes are kept.
    """
    kept = {(at, axis) for at, each in enumerate(first) for axis in range(len(each.sizes))}
    while True:
        after = [trial.forecast(each) for each in results]
        changed = {(at, axis) for at, axis in kept if not _keeps(first[at], after[at], axis)}
        if not changed:
            break
        kept -= changed
        for at, axis in changed:
            trial.forget(1 + at, axis)
    return [
        attrs.evolve(
            each,
            sizes=tuple(x if (at, axis) in kept else None for axis, x in enumerate(each.sizes)),
        )
        for at, each in enumerate(after)
    ]


def _keeps(before: Forecast, after: Forecast, axis: int) -> bool:
    if len(before.sizes) != len(after.sizes):
        return False
    old, new = before.sizes[axis], after.sizes[axis]
    return old is not None and new is not None and same(old, new)


def _collected(row: Forecast, steps: int | None, is_list: bool) -> Forecast:
    likely = 1 if steps is None else example(steps)
    if is_list:
        return Forecast(row.dtype, (steps,), (likely,), (SEQUENCE,), row.likely, counts_steps=True)
    return Forecast(row.dtype, (steps, *row.sizes), (likely, *row.likely), counts_steps=True)
