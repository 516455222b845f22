"""Finds the tensors of a scheduled network that would overflow or lose too much in float16."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from armpy import DataType, Network, Tensor, layers
from armpy.expressions import Expression, Step, typed
from armpy.network import Layer
from armpy.sizes import holds_sizes
from armpy_opencl.codegen.operations import rounds_to_whole
from armpy_opencl.schedule.descriptors import EpilogueDescriptor

HALF = np.finfo(np.float16)
#: Layers whose results are of moderate size, whatever their inputs are.
_NORMALISING = (layers.SoftmaxDescriptor, layers.LayerNormalizationDescriptor)
#: Operations that make moderate values large, and those that make large values moderate.
_GROWING = frozenset(["exp", "power", "sinh", "cosh"])
_SHRINKING = frozenset(["log", "log1p", "sqrt", "tanh", "erf", "sin", "cos", "atan", "sign"])


def expression_of(layer: Layer) -> Expression | None:
    """An elementwise layer's typed expression, or an epilogue, whose first input is the sums."""
    descriptor, types = layer.descriptor, tuple(each.dtype for each in layer.inputs)
    if isinstance(descriptor, EpilogueDescriptor):
        operands = types[descriptor.factor_count :]
        return typed(descriptor.epilogue, (descriptor.sums.dtype, *operands))
    if isinstance(descriptor, layers.ElementwiseDescriptor):
        return typed(descriptor.expression, types)
    return None


def large_tensors(network: Network, magnitude: Callable[[Tensor], float]) -> set[Tensor]:
    """The tensors that may exceed float16's range.

    Large values start at large constants, wide integers, squares and exponentials. They pass from
    layer to layer until an operation such as a root or a softmax makes them moderate again. A
    tiny number that guards a division is lost in float16 too, so it counts as large.
    """
    large: set[Tensor] = set()

    def is_large(tensor: Tensor) -> bool:
        if tensor.constant and tensor.dtype is DataType.FLOAT32:
            return magnitude(tensor) > float(HALF.max) or (
                tensor.size == 1 and _is_tiny(magnitude(tensor))
            )
        return tensor in large

    for layer in network.layers:
        descriptor, inputs = layer.descriptor, [is_large(each) for each in layer.inputs]
        if isinstance(descriptor, EpilogueDescriptor):
            inputs[: descriptor.factor_count] = [any(inputs[: descriptor.factor_count])]
        if expression := expression_of(layer):
            grows = _gives_large(expression, inputs)
        elif isinstance(descriptor, layers.AttentionDescriptor):
            grows = descriptor.named(inputs).values  # it gives a mean of them
        else:
            grows = any(inputs) and not isinstance(descriptor, _NORMALISING)
        if grows:
            large.update(each for each in layer.outputs if each.dtype.is_float)
    return large


def _is_tiny(value: float) -> bool:
    return 0 < abs(value) < float(HALF.tiny)


def _gives_large(expression: Expression, inputs: Sequence[bool]) -> bool:
    """Whether the result may be large. `inputs` says which of the inputs are."""
    steps = expression.steps
    large: list[bool] = []

    def is_large(step: Step, dtype: DataType) -> bool:
        name, operands = step.operation, step.operands
        if name == "constant":
            value = step.value
            return holds_sizes(value) or float(HALF.max) < abs(value) < np.inf or _is_tiny(value)
        if not dtype.is_float:
            return dtype.itemsize > 1
        if name == "input":
            return inputs[int(step.value)]
        if name in _GROWING or (name == "mul" and steps[operands[0]] == steps[operands[1]]):
            return True
        if name == "div":
            numerator, divisor = operands
            return large[numerator] and not large[divisor]
        if name in ("min", "max"):
            # A clip that is open on one side has the largest float as its bound there. That
            # constant does not make the result large.
            side = 1 if name == "min" else -1
            operands = tuple(
                at
                for at in operands
                if steps[at].operation != "constant"
                or holds_sizes(steps[at].value)
                or side * steps[at].value < 0
                or _is_tiny(steps[at].value)
            )
        return name not in _SHRINKING and any(large[at] for at in operands)

    for at, step in enumerate(steps):
        large.append(is_large(step, expression.type_of(at)))
    return large[-1]


def rounding_sensitive_tensors(network: Network) -> set[Tensor]:
    """The tensors that are later rounded to whole numbers, compared or ranked.

    A small error in one could change a result by a whole step. The search goes back from such a
    layer and stops at the factors of a product.
    """
    sensitive: set[Tensor] = set()
    for layer in reversed(network.layers):
        if _gives_whole_numbers(layer) or not sensitive.isdisjoint(layer.outputs):
            descriptor = layer.descriptor
            factors = descriptor.factor_count if isinstance(descriptor, EpilogueDescriptor) else 0
            sensitive.update(each for each in layer.inputs[factors:] if each.dtype.is_float)
    return sensitive


def _gives_whole_numbers(layer: Layer) -> bool:
    if any(not each.dtype.is_float for each in layer.outputs):
        return True
    expression = expression_of(layer)
    return expression is not None and rounds_to_whole(expression)
