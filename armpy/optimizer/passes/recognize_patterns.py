"""Recognises LayerNorm, RMSNorm, softmax and log-softmax in the pieces that exporters write.

Each becomes one layer again, which a backend computes faster and more accurately.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from armpy import layers
from armpy.network import Layer, Tensor, Uses
from armpy.optimizer.comparing import are_alike, is_row_of
from armpy.optimizer.layer_expressions import expression_of
from armpy.sizes import Size, planned_empty, same


class _Call(NamedTuple):
    """One operation in the formula of an elementwise layer."""

    operation: str
    operands: list[_Term]


_Term = Tensor | _Call | float


def fuse_patterns(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Replace the last layer of a pattern. Its other layers stay if something else reads them."""
    y = layer.outputs[0]
    if planned_empty(y.shape) or not y.rank or not isinstance(call := _formula_of(y), _Call):
        return None
    if (whole := _log_softmax(call, y)) is not None:
        return [whole]
    if y.dtype.is_half:
        return None
    for x, divisor in _quotients(call):
        if isinstance(x, Tensor) and are_alike(x, y):
            for recognise in (_normalization, _softmax):
                if (whole := recognise(x, divisor)) is not None and same(whole.shape, y.shape):
                    return [whole]
    return _with_factor(call, y, uses)


def _normalization(x: Tensor, divisor: _Term) -> Tensor | None:
    """`x / sqrt(mean(x * x) + eps)` along the last axis, where x may have been centred."""
    for [radicand] in _operands(divisor, "sqrt"):
        for spread, addend in _operands(radicand, "add"):
            eps, axis = _number(addend), x.rank - 1
            base = _base_of_square(_reduced(spread, "mean", axis))
            if eps is None or base is None:
                continue
            source = _before_subtracting(x, "mean", axis)
            if source is not None and source is _before_subtracting(base, "mean", axis):
                return source.apply(layers.LayerNormalizationDescriptor(eps))
            if base is x:
                return x.apply(layers.LayerNormalizationDescriptor(eps, rms=True))
    return None


def _softmax(powers: Tensor, divisor: _Term) -> Tensor | None:
    """`e / sum(e)`, where e is `exp(x - max(x))`."""
    for [shifted] in _operands(powers, "exp"):
        for axis in range(powers.rank):
            x = _before_subtracting(shifted, "max", axis)
            is_total = _reduced(divisor, "sum", axis) is powers
            if x is not None and are_alike(x, powers) and is_total:
                return x.apply(layers.SoftmaxDescriptor(axis=axis))
    return None


def _log_softmax(call: _Call, y: Tensor) -> Tensor | None:
    """`s - log(sum(exp(s)))`, where s is `x - max(x)`.

    Written out, it takes five passes over the data, and rounds results near 0 to 0.
    """
    for shifted, logarithm in _operands(call, "sub"):
        for [total] in _operands(logarithm, "log"):
            for axis in range(y.rank):
                x = _before_subtracting(shifted, "max", axis)
                exponents = _operands(_reduced(total, "sum", axis), "exp")
                if x is not None and are_alike(x, y) and exponents and exponents[0][0] is shifted:
                    return x.apply(layers.LogSoftmaxDescriptor(axis=axis))
    return None


def _with_factor(call: _Call, y: Tensor, uses: Uses) -> list[Tensor] | None:
    """Move a constant factor after a LayerNorm into it as gamma, and then an addend as beta."""
    for input_count, operation in enumerate(("mul", "add"), 1):
        for x, factor in _operands(call, operation):
            if not (isinstance(x, Tensor) and isinstance(factor, Tensor) and factor.constant):
                continue
            norm = uses.sole_producer(x, layers.LayerNormalizationDescriptor)
            if (
                norm
                and len(norm.inputs) == input_count
                and same(x.shape, y.shape)
                and is_row_of(factor, x)
            ):
                return y.network.add_layer(norm.descriptor, *norm.inputs, factor, name=norm.name)
    return None


def _quotients(call: _Call) -> list[Sequence[_Term]]:
    """The dividend and the divisor, if the call is `a / b` or `a * (1 / b)`."""
    return _operands(call, "div") + [
        (x, divisor)
        for x, factor in _operands(call, "mul")
        for one, divisor in _operands(factor, "div")
        if _number(one) == 1
    ]


def _base_of_square(term: _Term | None) -> _Term | None:
    bases = [x for x, other in _operands(term, "mul") if x is other]
    bases += [x for x, exponent in _operands(term, "power") if _number(exponent) == 2]
    return bases[0] if bases else None


def _before_subtracting(term: _Term, statistic: str, axis: int) -> Tensor | None:
    """The x in `x - statistic(x)`."""
    for x, subtrahend in _operands(term, "sub"):
        if isinstance(x, Tensor) and _reduced(subtrahend, statistic, axis) is x:
            return x
    return None


def _reduced(term: _Term, operation: str, axis: int) -> Tensor | None:
    """The tensor of which `term` is this reduction, with the axis kept."""
    if not isinstance(term, Tensor) or not (layer := term.made_by(layers.ReduceDescriptor)):
        return None
    reduce, [x] = layer.descriptor, layer.inputs
    assert isinstance(reduce, layers.ReduceDescriptor)
    axes = reduce.axes_of(reduce.axes, x.rank)
    # Reducing an axis of size 1 as well changes nothing.
    along_axis = axis in axes and all(same(x.shape[each], 1) for each in axes if each != axis)
    matches = reduce.operation == operation and reduce.keep_dims and along_axis
    return x if matches and x.dtype is term.dtype else None


def _operands(term: _Term | None, operation: str) -> list[Sequence[_Term]]:
    """The term's operands, in each order that means the same, if it is this operation."""
    call = _formula_of(term) if isinstance(term, Tensor) else term
    if not isinstance(call, _Call) or call.operation != operation:
        return []
    return [call.operands, call.operands[::-1]] if operation in ("add", "mul") else [call.operands]


def _number(term: _Term) -> float | None:
    if isinstance(term, Tensor) and term.constant and term.size == 1:
        return float(term.value.item())
    return term if isinstance(term, float) else None


def _formula_of(y: Tensor) -> _Term | None:
    """The formula of the elementwise layer that makes y, if all of it is in one float type."""
    layer = y.producer
    if not layer or not y.dtype.is_float:
        return None
    expression = expression_of(layer)
    widens = isinstance(layer.descriptor, layers.ElementwiseDescriptor) and layer.descriptor.shape
    if expression is None or widens or any(x.dtype is not y.dtype for x in layer.inputs):
        return None
    terms: list[_Term] = []
    for step in expression.steps:
        if step.operation == "input":
            terms.append(layer.inputs[int(step.value)])
        elif step.operation == "constant":
            terms.append(_Call("size", []) if type(step.value) is Size else float(step.value))
        elif step.operation == "cast" and step.dtype is y.dtype:
            terms.append(terms[step.operands[0]])
        else:
            terms.append(_Call(step.operation, [terms[each] for each in step.operands]))
    return terms[-1]
