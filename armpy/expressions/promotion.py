"""The one place where operands of unlike types are brought to a common one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from armpy.errors import InvalidLayerError
from armpy.expressions.evaluation import convert
from armpy.expressions.expression import FAMILIES, SIZE_TYPES, Expression, Family, Step
from armpy.expressions.storage_types import from_storage, to_storage
from armpy.expressions.tracing import trace
from armpy.sizes import Size
from armpy.tensor import DataType

_DIVISIONS = ("div", "floor_div", "mod", "fmod")
#: The operations that promote nothing, with their operands' types. The first is also the result's.
_FIXED_TYPES = {
    "multiply_add_high": (DataType.INT32, DataType.INT32, DataType.INT64),
    "fused_multiply_add": (DataType.FLOAT32,) * 3,
}


def result_type(left: Any, right: Any) -> DataType:
    """The type in which an operation on two operands is computed.

    If exactly one operand is floating, its type wins, however narrow it is. Otherwise the left one
    wins. A plain number counts as the right operand, on whichever side it stands.

    Args:
        left: A type, an array, a tensor or a number.
        right: The other operand, likewise.

    Raises:
        InvalidLayerError: An operand's type is no tensor type.

    Examples:
        >>> print(armpy.result_type("int64", "float16"), armpy.result_type("int8", "int32"))
        float16 int8
    """
    if _is_number(left) and not _is_number(right):
        left, right = right, left
    first, second = _type_of(left), _type_of(right)
    return second if second.is_float and not first.is_float else first


def _is_number(operand: Any) -> bool:
    return isinstance(operand, int | float | np.generic | Size)


def _type_of(operand: Any) -> DataType:
    if type(operand) is Size:
        return DataType.INT64
    if isinstance(operand, str | type | np.dtype):
        return DataType(operand)
    return DataType((operand if hasattr(operand, "dtype") else np.asarray(operand)).dtype)


def typed(expression: Expression, input_types: tuple[DataType, ...]) -> Expression:
    """Give every step a type, and make every conversion a step of its own.

    Afterwards an operation's operands share one type. Arithmetic on 16-bit floats is done in
    float32, and arithmetic on Booleans in int32, so that a backend needs neither.
    """
    # The cache would keep a free size, and with it the guards of its plan, alive.
    return (_typed if expression.may_hold_sizes else _typed_once)(expression, input_types)


def _typed(expression: Expression, input_types: tuple[DataType, ...]) -> Expression:
    builder = _TypedSteps()
    result = builder.include(expression, lambda at: builder.add("input", (), input_types[at], at))
    return Expression(builder.steps_for(result), expression.input_count)


_typed_once = functools.lru_cache(maxsize=4096)(_typed)


class _TypedSteps:
    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._types: list[DataType] = []

    def add(self, name: str, operands: Sequence[int], dtype: DataType, value: float = 0) -> int:
        self._steps.append(Step(name, tuple(operands), value, dtype))
        self._types.append(dtype)
        return len(self._steps) - 1

    def include(self, expression: Expression, input_at: Callable[[int], int]) -> int:
        """Add an expression's steps, and return its result. `input_at` gives each input's step."""
        steps, results = expression.steps, list[int]()
        for step in steps:
            if step.operation == "input":
                results.append(input_at(int(step.value)))
                continue
            operands = [results[operand] for operand in step.operands]
            numbers = [steps[operand].operation == "constant" for operand in step.operands]
            results.append(self.operate(step, operands, numbers))
        return results[-1]

    def operate(self, step: Step, operands: list[int], numbers: list[bool]) -> int:
        name, family = step.operation, FAMILIES[step.operation]
        if family is Family.SOURCE:
            return self.add(name, (), step.dtype or DataType.INT64, step.value)
        if family is Family.CONVERSION:
            assert step.dtype is not None
            return (self._cast if name == "cast" else self._bitcast)(operands[0], step.dtype)
        if family is Family.SELECTION:
            dtype = self._promote(operands[1:], numbers[1:])
            choices = [self._cast(operand, dtype) for operand in operands[1:]]
            return self.add(name, [self._cast(operands[0], DataType.BOOLEAN), *choices], dtype)
        if wanted := _FIXED_TYPES.get(name):
            types = tuple(self._types[operand] for operand in operands)
            if types != wanted:
                raise InvalidLayerError(f"{name} is not defined for {', '.join(types)}")
            return self.add(name, operands, wanted[0])
        for operand in operands:
            if (given := self._types[operand]).is_storage_only:
                raise InvalidLayerError(f"{name} is not defined for {given}; cast it first")
        if name in _DIVISIONS and self._types[operands[1]] is DataType.BOOLEAN:
            raise InvalidLayerError(f"a bool divisor is refused by {name}; cast it to a number")

        dtype = DataType.BOOLEAN if family is Family.LOGICAL else self._promote(operands, numbers)
        if family is Family.REAL and not dtype.is_float:
            dtype = DataType.FLOAT32
        if family is Family.ROUNDING and not dtype.is_float:
            return operands[0]
        if family is Family.BITWISE:
            name = _bitwise_name(name, dtype)
        return self._compute(name, [self._cast(operand, dtype) for operand in operands], dtype)

    def _compute(self, name: str, operands: list[int], dtype: DataType) -> int:
        family, working = FAMILIES[name], dtype
        if dtype.is_half:
            working = DataType.FLOAT32
        elif dtype is DataType.BOOLEAN and family is not Family.LOGICAL:
            working = DataType.INT32
        operands = [self._cast(operand, working) for operand in operands]
        if family is Family.PREDICATE:
            return self.add(name, operands, DataType.BOOLEAN)
        return self._cast(self.add(name, operands, working), dtype)

    def _promote(self, operands: list[int], numbers: list[bool]) -> DataType:
        types = [self._types[operand] for operand in operands]
        return (
            result_type(types[-1], types[0])
            if numbers == [True, False]
            else result_type(types[0], types[-1])
        )

    def _cast(self, operand: int, dtype: DataType) -> int:
        step, source = self._steps[operand], self._types[operand]
        if source is dtype:
            return operand
        if dtype.is_storage_only:
            return self.include(trace(lambda x: to_storage(x, source, dtype)), lambda _: operand)
        if source.is_storage_only:
            widened = self.include(trace(lambda x: from_storage(x, source)), lambda _: operand)
            return self._cast(widened, dtype)
        if type(step.value) is Size:
            if source is DataType.INT64 and dtype in SIZE_TYPES:
                return self.add("constant", (), dtype, step.value)
        elif step.operation == "constant":
            value = convert(np.asarray(step.value, source.numpy), dtype).item()
            return self.add("constant", (), dtype, value)
        return self.add("cast", [operand], dtype)

    def _bitcast(self, operand: int, dtype: DataType) -> int:
        source = self._types[operand]
        if source.itemsize != dtype.itemsize or DataType.BOOLEAN in (source, dtype):
            raise InvalidLayerError(f"the bits of {source} cannot be read as {dtype}")
        return self.add("bitcast", [operand], dtype)

    def steps_for(self, result: int) -> tuple[Step, ...]:
        """The steps that `result` depends on, renumbered."""
        needed = {result}
        for position in range(result, -1, -1):
            if position in needed:
                needed.update(self._steps[position].operands)
        moved = {old: new for new, old in enumerate(sorted(needed))}
        return tuple(
            Step(step.operation, tuple(moved[i] for i in step.operands), step.value, step.dtype)
            for step in map(self._steps.__getitem__, moved)
        )


def _bitwise_name(name: str, dtype: DataType) -> str:
    if dtype is DataType.BOOLEAN and name.startswith("bitwise"):
        return name.replace("bitwise", "logical")
    if not dtype.is_integer or (name == "multiply_high" and dtype is not DataType.INT32):
        raise InvalidLayerError(f"{name} is not defined for {dtype}")
    return name
