"""Unrolls a loop whose end only a run can tell: it takes every step, and chooses the result."""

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
#: Larger constants are weights, which are too costly to compute for every step.
_FOLDED_ROW_SIZE = 8192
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
    """The states that the loop has when its condition first fails, or after these steps.

    The steps go on from the unchosen states, so that a counter among them stays a constant.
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
    """A step that cannot fail a run in which the loop has ended: its indices are then all 0."""
    network = going.network
    start = len(network.layers)
    results = advance(step, states)
    added = network.layers[start:]
    del network.layers[start:]
    for layer in added:
        if isinstance(layer.descriptor, _INDEXING):
            layer.inputs[1] = going.map(lambda on, at: call("where", on, at, 0), layer.inputs[1])
        network.layers.append(layer)
    # A folded look-up fails only when it is computed, so that must happen here.
    for each in (*results, *(x for layer in added for x in layer.inputs)):
        if isinstance(each, Tensor) and each.constant and each.size <= _FOLDED_ROW_SIZE:
            _ = each.value
    return results


def _are_alike(new: object, old: object) -> bool:
    if not (isinstance(new, Tensor) and isinstance(old, Tensor)):
        return False
    return (new.shape, new.dtype) == (old.shape, old.dtype)


def _follows_from_small_inputs(x: Tensor) -> bool:
    needed = {x}
    for layer in reversed(x.network.layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.inputs)
    sources = needed.intersection(x.network.inputs.values())
    return bool(sources) and all(each.size <= DECIDING_INPUT_SIZE for each in sources)
