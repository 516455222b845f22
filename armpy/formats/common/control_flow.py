"""What both formats' branches and loops do besides calling their bodies."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

from armpy.formats.common.arguments import scalar, single
from armpy.formats.common.shape_arithmetic import follows_from_sizes, known_sizes
from armpy.layers.control import loops
from armpy.layers.control.bodies import Function
from armpy.layers.control.branches import Branches
from armpy.layers.control.loops import Step, StepResults
from armpy.layers.control.values import Value
from armpy.network import Network, Tensor
from armpy.network.random_state import RANDOM_STATE, random_state, set_random_state


def is_settled(condition: Tensor) -> bool:
    """Whether a branch on this condition is chosen when planning, under a guard if need be."""
    if condition.network.open_branch_levels:
        return bool(condition.constant)
    return follows_from_sizes(single(condition))


def add_branch(
    condition: Tensor,
    then: Function,
    otherwise: Function,
    arguments: Sequence[Value],
    count: int,
    draws: bool,
) -> list[Value]:
    """Add a branch that a run chooses. `draws` says whether either may draw random numbers."""
    network, functions = condition.network, (then, otherwise)
    if draws:
        first, second = (functools.partial(_drawing_branch, each) for each in functions)
        branches = Branches(network, first, second, [*arguments, random_state(network)], count + 1)
    else:
        branches = Branches(network, then, otherwise, arguments, count)
    if not branches.give_equal_ranks and known_sizes(single(condition)):
        # Such a branch adapts a tensor to its shape, so later layers need a guard on it anyway.
        return list(functions[not scalar(condition)](network, arguments))
    results = branches.chosen_by(condition)
    if draws:
        set_random_state(network, _tensor(results.pop()))
    return results


def add_loop(
    network: Network,
    step: Step,
    carried: Sequence[Value],
    captured: Sequence[Value] = (),
    *,
    draws: bool,
    unchanged: Collection[int] = (),
    **options: Any,
) -> list[Value]:
    """Like `loops.loop`, which takes the `options`.

    Args:
        draws: Whether a step may draw random numbers.
        unchanged: The positions of the carried values that a step hands on as they are. These are
            captured instead, so weights among them stay constants.
    """
    kept = sorted(unchanged)
    changing = [each for at, each in enumerate(carried) if at not in kept]
    steady = [carried[at] for at in kept]
    step = functools.partial(_carrying_fewer, step, kept)
    if draws:
        step = functools.partial(_drawing_step, step)
        changing.insert(0, random_state(network))
    results = loops.loop(network, step, changing, [*steady, *captured], **options)
    if draws:
        set_random_state(network, _tensor(results.pop(0)))
    return _with_inserted(results, kept, steady)


def _carrying_fewer(
    step: Step,
    kept: Sequence[int],
    network: Network,
    number: Tensor,
    changing: Sequence[Value],
    captured: Sequence[Value],
) -> StepResults:
    carried = _with_inserted(changing, kept, captured[: len(kept)])
    results = step(network, number, carried, captured[len(kept) :])
    return results._replace(carried=[x for at, x in enumerate(results.carried) if at not in kept])


def _with_inserted(
    values: Sequence[Value], positions: Sequence[int], others: Sequence[Value]
) -> list[Value]:
    result = list(values)
    for at, other in zip(positions, others, strict=True):
        result.insert(at, other)
    return result


def _drawing_branch(
    function: Function, network: Network, arguments: Sequence[Value]
) -> list[Value]:
    set_random_state(network, _tensor(arguments[-1]))
    return [*function(network, arguments[:-1]), network.outputs.pop(RANDOM_STATE)]


def _drawing_step(
    step: Step,
    network: Network,
    number: Tensor,
    carried: Sequence[Value],
    captured: Sequence[Value],
) -> StepResults:
    set_random_state(network, _tensor(carried[0]))
    results = step(network, number, carried[1:], captured)
    return results._replace(carried=[network.outputs.pop(RANDOM_STATE), *results.carried])


def _tensor(value: Value) -> Tensor:
    assert isinstance(value, Tensor)
    return value
