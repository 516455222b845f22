"""Unrolls a loop whose condition only a run can compute.

The network takes every step, and then selects the states of the step at which the loop ended.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from armpy import layers
from armpy.errors import ArmpyError
from armpy.expressions import call
from armpy.formats.common.arguments import scalar, single
from armpy.formats.model import DECIDING_INPUT_SIZE
from armpy.network import NotConstantError, Tensor

#: Adds a step's layers for these states. It gives the condition, and then the next states.
Advance = Callable[[int, Sequence[Tensor]], list[Tensor]]

#: Up to this many steps, one plan that takes them all is better than a plan for each input value.
_FEW_STEPS = 100
#: Constants up to this size are computed for each step. Larger ones are weights, and cost too much.
_LARGEST_CHECKED_CONSTANT = 8192
#: The second input of these layers holds indices, and one out of range fails the run.
_INDEXING = (
    layers.GatherDescriptor,
    layers.GatherElementsDescriptor,
    layers.GatherNdDescriptor,
    layers.ScatterElementsDescriptor,
    layers.ScatterNdDescriptor,
)


class UnknownEndError(NotConstantError):
    """A loop's end must be known when planning, but only a run can give its condition."""

    def __init__(self, condition: Tensor, reason: str) -> None:
        super().__init__(condition)
        self.args = (f"{reason}, and its end depends on values that only a run can compute",)


def states_at_break(
    advance: Advance, steps: range, going: Tensor, states: Sequence[Tensor]
) -> list[Tensor]:
    """The loop's states when its condition first fails, or else after all these steps.

    Each step continues from the previous step's states, not from the selected ones, so that a
    counter among them stays a constant.
    """
    going, chosen = single(going), list(states)
    if len(steps) > _FEW_STEPS and _follows_from_small_inputs(going):
        raise NotConstantError(going)  # a plan for their values takes only the steps that count
    for step in steps:
        try:
            more, *results = _harmless_step(advance, step, states, going)
        except NotConstantError:
            raise
        except ArmpyError as error:  # the loop may well have ended before this step
            raise UnknownEndError(going, f"step {step} fails ({error})") from error
        states = results[: len(states)]
        if not all(map(_are_alike, states, chosen)):
            raise UnknownEndError(going, "what it carries is a sequence or changes shape")
        pairs = zip(states, chosen, strict=True)
        chosen = [going.apply(layers.WhereDescriptor(), *pair) for pair in pairs]
        if more.constant and not scalar(more):
            break
        going = going & single(more)
    return chosen


def _harmless_step(
    advance: Advance, step: int, states: Sequence[Tensor], going: Tensor
) -> list[Tensor]:
    """Add a step that cannot fail a run in which the loop has already ended.

    In such a run, every index that the step uses is replaced by 0.
    """
    network = going.network
    start = len(network.layers)
    results = advance(step, states)
    added = network.layers[start:]
    del network.layers[start:]
    for layer in added:
        if isinstance(layer.descriptor, _INDEXING):
            layer.inputs[1] = going.map(lambda on, at: call("where", on, at, 0), layer.inputs[1])
        network.layers.append(layer)
    # Constants are computed lazily. Compute them here, so that a bad index is blamed on this step.
    for each in (*results, *(x for layer in added for x in layer.inputs)):
        if isinstance(each, Tensor) and each.constant and each.size <= _LARGEST_CHECKED_CONSTANT:
            _ = each.value
    return results


def _are_alike(new: object, old: object) -> bool:
    if not (isinstance(new, Tensor) and isinstance(old, Tensor)):
        return False
    return (new.shape, new.dtype) == (old.shape, old.dtype)


def _follows_from_small_inputs(x: Tensor) -> bool:
    """Whether `x` depends only on inputs that are small enough to choose a plan by their values."""
    needed = {x}
    for layer in reversed(x.network.layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.inputs)
    sources = needed.intersection(x.network.inputs.values())
    return bool(sources) and all(each.size <= DECIDING_INPUT_SIZE for each in sources)
