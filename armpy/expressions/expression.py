"""The expression type, and the operations that it is made of."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable

import attrs

from armpy.errors import InvalidLayerError
from armpy.sizes import Size
from armpy.tensor import DataType


class Family(enum.Enum):
    """Operations that share a type rule."""

    SOURCE = "has no operands"
    CONVERSION = "names its own result type"
    ARITHMETIC = "keeps the promoted type"
    REAL = "computes integers in float32"
    ROUNDING = "leaves integers as they are"
    PREDICATE = "gives a Boolean from promoted operands"
    LOGICAL = "reads its operands as Booleans"
    BITWISE = "takes integers alone"
    SELECTION = "takes a Boolean and two promoted operands"


_MEMBERS = {
    (Family.SOURCE, 0): "input index constant",
    (Family.CONVERSION, 1): "cast bitcast",
    (Family.ARITHMETIC, 1): "neg abs sign",
    (Family.ARITHMETIC, 2): "add sub mul div floor_div mod fmod max min power",
    (Family.REAL, 1): "exp expm1 log log1p sqrt erf sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh",
    (Family.REAL, 2): "atan2",
    # a * b + c with one rounding, for three float32 values.
    (Family.REAL, 3): "fused_multiply_add",
    (Family.ROUNDING, 1): "floor ceil trunc round round_away",
    (Family.PREDICATE, 1): "is_nan is_inf",
    (Family.PREDICATE, 2): "equal not_equal less less_or_equal greater greater_or_equal",
    (Family.LOGICAL, 1): "logical_not",
    (Family.LOGICAL, 2): "logical_and logical_or logical_xor",
    (Family.BITWISE, 1): "bitwise_not",
    # multiply_high is the fixed-point product of two int32 values: (a * b + 2**30) >> 31.
    (Family.BITWISE, 2): "bitwise_and bitwise_or bitwise_xor shift_left shift_right multiply_high",
    # The upper half of a * b + c, for two int32 factors and an int64 c that wraps on overflow.
    (Family.BITWISE, 3): "multiply_add_high",
    (Family.SELECTION, 3): "where",
}
FAMILIES = {name: family for (family, _), names in _MEMBERS.items() for name in names.split()}
ARITIES = {name: arity for (_, arity), names in _MEMBERS.items() for name in names.split()}
#: The types that a constant can have if it is a free size. No value of it can overflow them.
SIZE_TYPES = (DataType.INT64, DataType.FLOAT32, DataType.FLOAT64)


def _to_positions(operands: Iterable[int]) -> tuple[int, ...]:
    return tuple(operands)


def _identity(value: float) -> object:
    """What tells values apart: -0.0 from 0.0 but no NaN from another, and sizes by expression."""
    return (value.guards, value.terms) if type(value) is Size else repr(value)


@attrs.frozen
class Step:
    """One operation of an expression.

    Attributes:
        operation: Its name, such as "input", "constant", "add" or "cast".
        operands: The positions of the earlier steps whose results it reads.
        value: A constant's number, or an input's position among the layer's inputs. A constant of
            type int64, float32 or float64 may be a free size.
        dtype: The result's type. Constants and conversions always have one, and so does every step
            of a typed expression.
    """

    operation: str
    operands: tuple[int, ...] = attrs.field(default=(), converter=_to_positions)
    value: float = attrs.field(default=0, eq=_identity)
    dtype: DataType | None = None


def _to_steps(steps: Iterable[Step]) -> tuple[Step, ...]:
    return tuple(steps)


def _fits_its_type(step: Step) -> bool:
    dtype, value = step.dtype, step.value
    if not isinstance(dtype, DataType):
        return dtype is None and step.operation not in ("constant", "cast", "bitcast")
    if type(value) is Size:
        return step.operation == "constant" and dtype in SIZE_TYPES
    if step.operation == "constant":
        low, high = dtype.limits
        return isinstance(value, int | float) and (
            dtype.is_float or (low <= value <= high and value % 1 == 0)
        )
    return step.operation != "index" or dtype is DataType.INT64


@attrs.frozen(cache_hash=True)
class Expression:
    """A formula that is applied at every position of a tensor.

    Attributes:
        steps: The operations in order. The result is that of the last one.
        input_count: How many tensors the formula takes.

    Raises:
        InvalidLayerError: There is no step, or a step is malformed.

    Examples:
        >>> layer = armpy.layers.ElementwiseDescriptor(lambda x: x + 1)
        >>> [step.operation for step in layer.typed_for([armpy.TensorInfo((3,))]).steps]
        ['input', 'constant', 'add']
    """

    steps: tuple[Step, ...] = attrs.field(converter=_to_steps)
    input_count: int

    def __attrs_post_init__(self) -> None:
        if not self.steps:
            raise InvalidLayerError("an expression needs at least one step")
        for position, step in enumerate(self.steps):
            if (
                ARITIES.get(step.operation) != len(step.operands)
                or not all(0 <= operand < position for operand in step.operands)
                or (step.operation == "input" and step.value not in range(self.input_count))
                or not _fits_its_type(step)
            ):
                raise InvalidLayerError(f"step {position} of an expression is malformed: {step}")

    @property
    def uses_index(self) -> bool:
        return any(step.operation == "index" for step in self.steps)

    @functools.cached_property
    def may_hold_sizes(self) -> bool:
        """Whether some constant is a free size."""
        return any(type(step.value) is Size for step in self.steps)

    def type_of(self, position: int = -1) -> DataType:
        """The type of one step of a typed expression, by default the result's."""
        dtype = self.steps[position].dtype
        assert dtype is not None, "the expression has not been typed"
        return dtype
