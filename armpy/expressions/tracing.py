"""Turns a Python function into an expression by calling it once on symbols."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidLayerError
from armpy.expressions.expression import ARITIES, Expression, Step
from armpy.expressions.operators import Operators
from armpy.sizes import Size
from armpy.tensor import DataType


class Symbol(Operators):
    """Stands for one element while a function is traced."""

    __slots__ = ("dtype", "operands", "operation", "value")

    def __init__(
        self,
        operation: str,
        operands: Sequence[Symbol] = (),
        value: float = 0,
        dtype: DataType | None = None,
    ) -> None:
        self.operation, self.operands, self.value, self.dtype = operation, operands, value, dtype

    def cast(self, dtype: DataType | str) -> Symbol:
        return Symbol("cast", [self], dtype=DataType(dtype))

    astype = cast

    def bitcast(self, dtype: DataType | str) -> Symbol:
        """Read the same bits as another type of the same size."""
        return Symbol("bitcast", [self], dtype=DataType(dtype))

    def _operate(self, name: str, *operands: Any) -> Symbol:
        return call(name, *operands)


def _clip(x: Symbol, low: Symbol | float | None, high: Symbol | float | None) -> Symbol:
    x = x if low is None else call("max", x, low)
    return x if high is None else call("min", x, high)


_DERIVED: dict[str, Callable[..., Symbol]] = {
    "clip": _clip,
    "positive": lambda x: x,
    "exp2": lambda x: call("power", np.float32(2), x),
    "log2": lambda x: call("log", x) / math.log(2),
    "log10": lambda x: call("log", x) / math.log(10),
    "square": lambda x: x * x,
    "squared_difference": lambda a, b: call("square", a - b),
    "rsqrt": lambda x: 1 / call("sqrt", x),
    "reciprocal": lambda x: 1 / x,
    "is_finite": lambda x: ~(call("is_nan", x) | call("is_inf", x)),
}


def call(name: str, *operands: Any) -> Symbol:
    """Apply an operation by name to symbols, plain numbers and free sizes."""
    if name in _DERIVED:
        return _DERIVED[name](*operands)
    if ARITIES.get(name) != len(operands):
        raise InvalidLayerError(f"there is no operation {name!r} of {len(operands)} operands")
    if name == "power" and type(operands[1]) is int and operands[1] in (2, 3):
        base = operands[0]
        return base * base if operands[1] == 2 else base * base * base
    return Symbol(name, [as_symbol(operand) for operand in operands])


def as_symbol(operand: Any) -> Symbol:
    """A symbol as it is, and a number or a free size as a constant."""
    if isinstance(operand, Symbol):
        return operand
    if type(operand) is Size:
        return Symbol("constant", value=operand, dtype=DataType.INT64)
    number = np.asarray(operand, object if isinstance(operand, list | tuple) else None)
    if number.ndim or number.dtype.kind in "OUS":
        raise InvalidLayerError(
            f"a traced function works on its arguments and plain numbers, not on "
            f"{type(operand).__name__}; pass a tensor or an array as an argument"
        )
    return Symbol("constant", value=number.item(), dtype=DataType(number.dtype))


def trace(function: Callable[..., Any], input_count: int | None = None) -> Expression:
    """Record what `function` does to its arguments.

    Each parameter without a default is one input tensor, except one named `index`, which gets the
    element's flat position in the output, as int64.
    """
    names = _parameter_names(function)
    variadic = any(name.startswith("*") for name in names)
    if input_count is None:
        if variadic:
            raise InvalidLayerError("name each input of the function: *args hides their number")
        input_count = len(names) - ("index" in names)
    arguments = [Symbol("input", value=position) for position in range(input_count)]
    keywords = {"index": Symbol("index")} if "index" in names else {}
    if "index" in names[:input_count] and not variadic:
        arguments.insert(names.index("index"), keywords.pop("index"))
    try:
        result = function(*arguments, **keywords)
    except (TypeError, AttributeError) as error:
        raise InvalidLayerError(
            f"the function cannot be traced on {input_count} inputs: {error}"
        ) from error
    return _linearize(as_symbol(result), input_count)


def _parameter_names(function: Callable[..., Any]) -> list[str]:
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise InvalidLayerError(f"{function!r} cannot be traced; pass a lambda") from None
    return [
        f"*{each.name}" if each.kind is each.VAR_POSITIONAL else each.name
        for each in parameters
        if each.default is each.empty
    ]


def _linearize(result: Symbol, input_count: int) -> Expression:
    positions: dict[Symbol, int] = {}
    steps: list[Step] = []
    pending = [result]
    while pending:
        symbol = pending[-1]
        if missing := [operand for operand in symbol.operands if operand not in positions]:
            pending.extend(reversed(missing))
        elif pending.pop() not in positions:
            positions[symbol] = len(steps)
            operands = tuple(positions[operand] for operand in symbol.operands)
            steps.append(Step(symbol.operation, operands, symbol.value, symbol.dtype))
    return Expression(tuple(steps), input_count)


def inline(expression: Expression, inputs: Sequence[Symbol]) -> Symbol:
    """Use a finished expression inside one that is being traced."""
    results: list[Symbol] = []
    for step in expression.steps:
        if step.operation == "input":
            results.append(inputs[int(step.value)])
        else:
            operands = [results[operand] for operand in step.operands]
            results.append(Symbol(step.operation, operands, step.value, step.dtype))
    last = results[-1]
    # A result is a tensor, so it must not be promoted as a plain number would be.
    return last.cast(expression.type_of()) if expression.steps[-1].operation == "constant" else last
