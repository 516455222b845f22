"""Evaluates a typed expression with NumPy. This is the definition that kernels must match."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from armpy.expressions.expression import Expression
from armpy.tensor import Array, DataType, Shape


def convert(values: Array, dtype: DataType) -> Array:
    """Cast values to another type, with a defined result for every value.

    A float that becomes an integer is truncated and saturated, and NaN gives 0. An integer that
    becomes a narrower one wraps.
    """
    with np.errstate(all="ignore"):
        if not (dtype.is_integer and DataType(values.dtype).is_float):
            return values.astype(dtype.numpy, copy=False)
        low, high = dtype.limits
        if values.itemsize < 4:
            values = values.astype(np.float32)
        inside = np.where((values > float(low)) & (values < float(high + 1)), values, 0)
        result = np.where(values <= float(low), dtype.numpy.type(low), inside.astype(dtype.numpy))
        return np.where(values >= float(high + 1), dtype.numpy.type(high), result)


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _floor_divide(a: Array, b: Array) -> Array:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    # A negative exponent gives a fraction, which truncates to 0 unless the base is 1 or -1.
    whole = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), 0, whole)


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _multiply_high(a: Array, b: Array) -> Array:
    return ((a.astype(np.int64) * b + 2**30) >> 31).astype(np.int32)


def _multiply_add_high(a: Array, b: Array, c: Array) -> Array:
    return ((a.astype(np.int64) * b + c) >> 32).astype(np.int32)


def _fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    product = a.astype(np.float64) * b
    total = product + c
    lost = (product - (total - (part := total - product))) + (c - part)
    # Rounding twice could turn a near tie the wrong way. An inexact sum that is odd cannot be one.
    is_even = np.asarray(total).view(np.int64) % 2 == 0
    odd = np.where(is_even & (np.abs(lost) > 0), np.nextafter(total, lost * np.inf), total)
    return odd.astype(np.float32)


_ERF_NODES_PER_UNIT = 64
_ERF_SATURATION = 6


@functools.cache
def _erf_taylor_table() -> Array:
    """Row n holds the n-th Taylor coefficient of erf at evenly spaced nodes."""
    nodes = np.arange(_ERF_SATURATION * _ERF_NODES_PER_UNIT + 1) / _ERF_NODES_PER_UNIT
    slope = 2 / math.sqrt(math.pi) * np.exp(-(nodes**2))
    higher = [
        (-1) ** n * np.polynomial.Hermite.basis(n)(nodes) * slope / math.factorial(n + 1)
        for n in range(7)
    ]
    return np.array([[math.erf(node) for node in nodes], *higher])


def _erf(x: Array) -> Array:
    magnitude = np.minimum(np.abs(x), _ERF_SATURATION).astype(np.float64)
    node = np.rint(np.nan_to_num(magnitude) * _ERF_NODES_PER_UNIT).astype(np.intp)
    offset = magnitude - node / _ERF_NODES_PER_UNIT
    total = np.zeros_like(offset)
    for coefficients in _erf_taylor_table()[::-1]:
        total = total * offset + coefficients[node]
    return np.copysign(total, x).astype(x.dtype)


_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "neg": np.negative,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "floor_div": _floor_divide,
    "max": np.maximum,
    "min": np.minimum,
    "power": _power,
    "erf": _erf,
    "round": np.rint,
    "round_away": _round_away,
    "is_nan": np.isnan,
    "is_inf": np.isinf,
    "less_or_equal": np.less_equal,
    "greater_or_equal": np.greater_equal,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "multiply_high": _multiply_high,
    "multiply_add_high": _multiply_add_high,
    "fused_multiply_add": _fused_multiply_add,
}  # every other operation has NumPy's name


def evaluate(expression: Expression, inputs: Sequence[Array], shape: Shape = ()) -> Array:
    """Compute a typed expression with NumPy. This defines what each operation means.

    Args:
        expression: An expression from `ElementwiseDescriptor.typed_for`.
        inputs: An array for each input, of the types that the expression was typed for.
        shape: The output's shape. It is needed only if the expression reads the flat index.

    Returns:
        The result, which the caller may still have to broadcast to the output's shape.

    Examples:
        >>> from armpy.expressions import evaluate
        >>> layer = armpy.layers.ElementwiseDescriptor(lambda x: 2 * x + 1)
        >>> evaluate(layer.typed_for([armpy.TensorInfo((2,))]), [np.float32([1, 2])])
        array([3., 5.], dtype=float32)
    """
    last_use = {
        i: position for position, step in enumerate(expression.steps) for i in step.operands
    }
    results: dict[int, Array] = {}
    with np.errstate(all="ignore"):
        for position, step in enumerate(expression.steps):
            dtype = expression.type_of(position)
            operands = [results[operand] for operand in step.operands]
            match step.operation:
                case "input":
                    result = inputs[int(step.value)]
                case "index":
                    result = np.arange(math.prod(shape), dtype=np.int64).reshape(shape)
                case "constant":
                    result = np.asarray(step.value, dtype.numpy)
                case "cast":
                    result = convert(operands[0], dtype)
                case "bitcast":
                    result = operands[0].view(dtype.numpy)
                case name:
                    result = (_FUNCTIONS.get(name) or getattr(np, name))(*operands)
            results[position] = np.asarray(result)
            for operand in step.operands:
                if last_use[operand] == position:
                    results.pop(operand, None)
    return results[len(expression.steps) - 1]
