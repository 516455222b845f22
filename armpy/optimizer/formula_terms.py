"""Reads elementwise layers as nested operations, for the passes that look for a formula.

A formula reads the same whether it is one layer or a layer for each operation.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from armpy import layers
from armpy.network import Tensor
from armpy.optimizer.layer_expressions import expression_of
from armpy.sizes import Size, same
from armpy.tensor import DataType


class Call(NamedTuple):
    """One operation in a formula.

    Besides an expression's operations, there is "converted": a tensor whose type is not the
    result's.
    """

    operation: str
    operands: list[Term]


Term = Tensor | Call | float


def formula_of(y: Tensor) -> Term | None:
    """The formula of the elementwise layer that makes y, if y holds floats or Booleans."""
    layer = y.producer
    if not layer or not (y.dtype.is_float or y.dtype is DataType.BOOLEAN):
        return None
    expression = expression_of(layer)
    widens = isinstance(layer.descriptor, layers.ElementwiseDescriptor) and layer.descriptor.shape
    if expression is None or widens or any(x.info.quantization for x in layer.inputs):
        return None
    terms: list[Term] = []
    for step in expression.steps:
        if step.operation == "input":
            x = layer.inputs[int(step.value)]
            terms.append(x if x.dtype is y.dtype else Call("converted", [x]))
        elif step.operation == "constant":
            terms.append(Call("size", []) if type(step.value) is Size else float(step.value))
        elif step.operation == "cast" and step.dtype is y.dtype:
            terms.append(terms[step.operands[0]])
        else:
            terms.append(Call(step.operation, [terms[each] for each in step.operands]))
    return terms[-1]


def operands_of(term: Term | None, operation: str) -> list[Sequence[Term]]:
    """The term's operands, in each order that means the same, if it is this operation."""
    call = formula_of(term) if isinstance(term, Tensor) else term
    if not isinstance(call, Call) or call.operation != operation:
        return []
    return [call.operands, call.operands[::-1]] if operation in ("add", "mul") else [call.operands]


def number_of(term: Term) -> float | None:
    if isinstance(term, Tensor) and term.constant and term.size == 1:
        return float(term.value.item())
    return term if isinstance(term, float) else None


def before_scaling(term: Term | None) -> tuple[Term, float] | None:
    """The x and the factor in `x * number` or `x / number`."""
    for x, factor in operands_of(term, "mul"):
        if (number := number_of(factor)) is not None:
            return x, number
    for x, divisor in operands_of(term, "div"):
        if number := number_of(divisor):
            return x, 1 / number
    return None


def before_conversion(term: Term | None) -> Tensor | None:
    """The tensor of another type that the term is a conversion of."""
    for [x] in operands_of(term, "converted"):
        assert isinstance(x, Tensor)
        if not isinstance(term, Tensor) or same(x.shape, term.shape):
            return x
    return None


def before_widening(y: Tensor) -> Tensor | None:
    """The tensor of narrower floats that y holds exactly."""
    x = before_conversion(y)
    return x if x is not None and x.dtype.is_float and x.dtype.itemsize < y.dtype.itemsize else None
