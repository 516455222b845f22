"""Unrolls a recurrence over the steps of a sequence."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.layers.movement.concat import StackDescriptor
from armpy.network import Tensor

MAX_STEPS = 10_000


def check_step_count(steps: int) -> None:
    if steps > MAX_STEPS:
        raise UnsupportedError(f"a recurrence or a loop is unrolled, to at most {MAX_STEPS} steps")


def stacked(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensors[0].apply(StackDescriptor(axis), *tensors[1:])


def unroll(
    step: Callable[..., Sequence[Tensor]],
    sequence: Tensor,
    states: Sequence[Tensor],
    reverse: bool = False,
    lengths: Tensor | None = None,
    padding: int = 0,
) -> list[Tensor]:
    """Repeat `states = step(row, *states)` over a sequence of (steps, batch, features).

    Returns the final states, followed by the values that `states[0]` had after each step, stacked.
    Once a sample has passed its entry in `lengths`, it keeps its states and gives `padding`.
    """
    steps, batch, _ = sequence.shape
    check_step_count(steps)
    if not steps:
        return [*states, stacked(states[:1])[:0]]
    if lengths is not None:
        # The step numbers are on the left so that the comparison is made in their type. The
        # type of the lengths may be too narrow to hold them.
        live = np.arange(steps).reshape(steps, 1, 1) < lengths.reshape(1, batch, 1)
    results, repeat = {}, _recorded(step, [sequence[0], *states])
    for at in range(steps)[:: -1 if reverse else 1]:
        updated = repeat(sequence[at], *states)
        if lengths is not None:
            keep = live[at]
            updated = [keep.map(_chosen, *pair) for pair in zip(updated, states, strict=True)]
        states, results[at] = updated, updated[0]
    result = stacked([results[at] for at in range(steps)])
    if lengths is not None:
        result = result.map(lambda value, keep: _chosen(keep, value, padding), live)
    return [*states, result]


def _recorded(
    step: Callable[..., Sequence[Tensor]], examples: Sequence[Tensor]
) -> Callable[..., Sequence[Tensor]]:
    """Build `step` once, and return a function that adds a copy of its layers for new inputs.

    Copying the layers is far quicker than tracing and checking them again at every step.
    """
    network = examples[0].network
    start = len(network.layers)
    blanks = [type(x)(network, attrs.evolve(x.info, constant=False)) for x in examples]
    results, body = step(*blanks), network.layers[start:]
    del network.layers[start:]

    def repeat(*inputs: Tensor) -> list[Tensor]:
        twins = dict(zip(blanks, inputs, strict=True))
        for layer in body:
            outputs = network.repeat_layer(layer, [twins.get(x, x) for x in layer.inputs])
            twins.update(zip(layer.outputs, outputs, strict=True))
        return [twins.get(x, x) for x in results]

    return repeat


def _chosen(condition: Symbol, yes: Symbol, no: Symbol | int) -> Symbol:
    return call("where", condition, yes, no)
