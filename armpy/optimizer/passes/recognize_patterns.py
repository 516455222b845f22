"""Recognises LayerNorm, RMSNorm, softmax and log-softmax in the pieces that exporters write.

Each becomes one layer again, which a backend computes faster and more accurately.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from armpy import layers
from armpy.network import Layer, Tensor, Uses
from armpy.optimizer.comparing import are_alike, is_row_of
from armpy.optimizer.formula_terms import (
    Call,
    Term,
    before_scaling,
    formula_of,
    number_of,
    operands_of,
)
from armpy.sizes import holds_sizes, planned_empty, same


def fuse_patterns(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
    """Replace the last layer of a pattern. Its other layers stay if something else reads them."""
    y = layer.outputs[0]
    if planned_empty(y.shape) or not y.rank or not y.dtype.is_float:
        return None
    if not isinstance(call := formula_of(y), Call):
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


def _normalization(x: Tensor, divisor: Term) -> Tensor | None:
    """`x / sqrt(mean(x * x) + eps)` along the last axis, where x may have been centred."""
    for [radicand] in operands_of(divisor, "sqrt"):
        for spread, addend in operands_of(radicand, "add"):
            eps, axis = number_of(addend), x.rank - 1
            base = _base_of_square(_averaged(spread, axis))
            if eps is None or base is None:
                continue
            source = _before_subtracting(x, "mean", axis)
            if source is not None and source is _before_subtracting(base, "mean", axis):
                return source.apply(layers.LayerNormalizationDescriptor(eps))
            if base is x:
                return x.apply(layers.LayerNormalizationDescriptor(eps, rms=True))
    return None


def _softmax(powers: Tensor, divisor: Term) -> Tensor | None:
    """`e / sum(e)`, where e is `exp(x - max(x))`."""
    for [shifted] in operands_of(powers, "exp"):
        for axis in range(powers.rank):
            x = _before_subtracting(shifted, "max", axis)
            is_total = _reduced(divisor, "sum", axis) is powers
            if x is not None and are_alike(x, powers) and is_total:
                return x.apply(layers.SoftmaxDescriptor(axis=axis))
    return None


def _log_softmax(call: Call, y: Tensor) -> Tensor | None:
    """`s - log(sum(exp(s)))`, where s is `x - max(x)`.

    Written out, it takes five passes over the data, and rounds results near 0 to 0.
    """
    for shifted, logarithm in operands_of(call, "sub"):
        for [total] in operands_of(logarithm, "log"):
            for axis in range(y.rank):
                x = _before_subtracting(shifted, "max", axis)
                exponents = operands_of(_reduced(total, "sum", axis), "exp")
                if x is not None and are_alike(x, y) and exponents and exponents[0][0] is shifted:
                    return x.apply(layers.LogSoftmaxDescriptor(axis=axis))
    return None


def _with_factor(call: Call, y: Tensor, uses: Uses) -> list[Tensor] | None:
    """Move a constant factor after a LayerNorm into it as gamma, and then an addend as beta."""
    for input_count, operation in enumerate(("mul", "add"), 1):
        for x, factor in operands_of(call, operation):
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


def _quotients(call: Call) -> list[Sequence[Term]]:
    """The dividend and the divisor, if the call is `a / b`, `a * (1 / b)` or `a * b ** -0.5`."""
    found = operands_of(call, "div")
    for x, factor in operands_of(call, "mul"):
        found += [(x, b) for one, b in operands_of(factor, "div") if number_of(one) == 1]
        powers = operands_of(factor, "power")
        found += [(x, Call("sqrt", [b])) for b, power in powers if number_of(power) == -0.5]
    return found


def _averaged(term: Term, axis: int) -> Tensor | None:
    """The tensor of which `term` is the mean, which may be written as a share of the sum."""
    if (scaled := before_scaling(term)) and (x := _reduced(scaled[0], "sum", axis)) is not None:
        length = x.shape[axis]
        is_share = not holds_sizes(length) and math.isclose(scaled[1] * length, 1, rel_tol=2e-7)
        return x if is_share else None
    return _reduced(term, "mean", axis)


def _base_of_square(term: Term | None) -> Term | None:
    bases = [x for x, other in operands_of(term, "mul") if x is other]
    bases += [x for x, exponent in operands_of(term, "power") if number_of(exponent) == 2]
    return bases[0] if bases else None


def _before_subtracting(term: Term, statistic: str, axis: int) -> Tensor | None:
    """The x in `x - statistic(x)`."""
    for x, subtrahend in operands_of(term, "sub"):
        if isinstance(x, Tensor) and _reduced(subtrahend, statistic, axis) is x:
            return x
    return None


def _reduced(term: Term, operation: str, axis: int) -> Tensor | None:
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
