"""Finds where a rewrite that only changes rounding would still change a result by much.

A sum of small whole numbers is exact in any order, and models rely on that: they count with a
convolution, and compare the count with 0. A rewrite that scaled the terms would make it inexact.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from armpy import layers
from armpy.expressions import Expression
from armpy.expressions.expression import FAMILIES, Family
from armpy.network import Layer, Network, Tensor
from armpy.network.driven import DrivenDescriptor
from armpy.network.primitives.product import ProductDescriptor
from armpy.optimizer.layer_expressions import expression_of
from armpy.tensor import Array

#: Weights count as whole numbers if a power of two scales them to integers of this many bits.
_WHOLE_BITS = 8
#: A filter whose weights are all below this share of the layer's largest is ignored. Training
#: leaves such filters behind, and their weights may round to anything.
_DEAD_FILTER = 2.0**-14
#: How many of a filter's weights are looked at. Trained weights show fractions well before that.
_SAMPLE = 128

_ORDERINGS = ("less", "less_or_equal", "greater", "greater_or_equal")
#: Besides comparisons and roundings, the operations whose result jumps.
_JUMPS = ("sign", "floor_div", "mod", "fmod", "bitcast")


def live_filters(filters: Array) -> Array:
    """Which filters, given one in each row, are not negligible beside the others."""
    largest = np.abs(filters).max(axis=1)
    return largest > largest.max() * _DEAD_FILTER


def has_whole_filter(filters: Array) -> bool:
    """Whether any filter, along the first axis, holds whole numbers times a power of two."""
    taps = math.prod(filters.shape[1:-1])
    sample = filters[..., : math.ceil(_SAMPLE / taps)].reshape(len(filters), -1)
    sample = sample[live_filters(sample)]
    _, exponents = np.frexp(np.abs(sample).max(axis=1, keepdims=True))
    scaled = np.ldexp(sample, np.maximum(_WHOLE_BITS - exponents, 0))
    return bool((scaled == np.rint(scaled)).all(axis=1).any())


@attrs.frozen
class Decisions:
    """The parts of a network in which a rounding error could change a result by a whole step.

    Such a step is called a decision: a comparison, a rounding, a ranking or a cast to an integer.
    """

    #: The tensors that reach a decision without passing through a convolution or matrix product.
    tensors: set[Tensor]
    #: The convolutions and matrix products whose sums reach one.
    products: set[Layer]

    @classmethod
    def of(cls, network: Network) -> Decisions:
        found = cls(set(), set())
        for layer in reversed(network.layers):
            found._trace_back(layer)
        return found

    def _trace_back(self, layer: Layer) -> None:
        descriptor, inputs = layer.descriptor, layer.inputs
        decides = any(each in self.tensors or not each.dtype.is_float for each in layer.outputs)
        if isinstance(descriptor, ProductDescriptor | layers.BlockQuantizedMatMulDescriptor):
            self.products.update([layer] if decides else [])
        elif isinstance(descriptor, layers.FusedDescriptor):
            sums, *operands = _decisive_inputs(descriptor.epilogue, decides)
            self.products.update([layer] if sums else [])
            _, read = descriptor.split_inputs(inputs)
            self.tensors.update(x for x, yes in zip(read, operands, strict=True) if yes)
        elif expression := expression_of(layer):
            operands = _decisive_inputs(expression, decides)
            self.tensors.update(x for x, yes in zip(inputs, operands, strict=True) if yes)
        elif decides or isinstance(descriptor, DrivenDescriptor):  # its bodies may decide
            self.tensors.update(inputs)


def _decisive_inputs(expression: Expression, result_decides: bool) -> list[bool]:
    """For each input, whether it reaches a decision, in the expression or through its result."""
    steps = expression.steps
    decisive = {len(steps) - 1} if result_decides else set()
    for at, step in reversed(list(enumerate(steps))):
        if at in decisive or _jumps(expression, at):
            decisive.update(step.operands)
    reached = {steps[at].value for at in decisive if steps[at].operation == "input"}
    return [position in reached for position in range(expression.input_count)]


def _jumps(expression: Expression, at: int) -> bool:
    """Whether the step's result can jump when its operands change only slightly."""
    step = expression.steps[at]
    if step.operation == "cast":
        return not expression.type_of(at).is_float
    if step.operation in _ORDERINGS and _joins_two_curves(expression, at):
        return False
    family = FAMILIES[step.operation]
    return family in (Family.PREDICATE, Family.ROUNDING) or step.operation in _JUMPS


def _joins_two_curves(expression: Expression, comparison: int) -> bool:
    """Whether a comparison only chooses between two functions of what it compares.

    A leaky ReLU does so. Its two pieces meet, so choosing the wrong one hardly matters.
    """
    steps = expression.steps
    derived = {at for at in steps[comparison].operands if steps[at].operation != "constant"}
    for at, step in enumerate(steps):
        if at != comparison and derived.intersection(step.operands):
            derived.add(at)
    return all(
        step.operation == "where" and derived.issuperset(step.operands[1:])
        for step in steps
        if comparison in step.operands
    )
