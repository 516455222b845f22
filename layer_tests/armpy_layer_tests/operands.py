"""The inputs of a case, and the types to cross a scenario with."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np
import numpy.typing as npt

from armpy import DataType, Quantization, TensorInfo
from armpy.tensor import Array


@attrs.frozen
class ElementType:
    """A data type and its quantisation. It converts values itself, without trusting a backend."""

    dtype: DataType = attrs.field(converter=DataType)
    quantization: Quantization | None = None

    @classmethod
    def of(cls, value: TypeLike | TensorInfo) -> ElementType:
        if isinstance(value, str):
            return cls(value)
        return cls(value.dtype, value.quantization)

    def __str__(self) -> str:
        return f"{'q' if self.quantization else ''}{self.dtype}"

    def info(self, shape: Iterable[int], constant: bool = False) -> TensorInfo:
        return TensorInfo(shape, self.dtype, self.quantization, constant)

    def decode(self, stored: Array) -> Array:
        """Floats and quantised values as float64; Booleans and plain integers as themselves."""
        if quantization := self.quantization:
            steps = stored.astype(np.float64) - quantization.zero_points(stored.ndim)
            return np.asarray(steps * quantization.scales(stored.ndim))
        if self.dtype is DataType.BOOLEAN:
            return np.asarray(stored != 0)
        return stored.astype(np.float64 if self.dtype.is_float else stored.dtype)

    def encode(self, real: npt.ArrayLike) -> Array:
        """Real values as they are stored. Quantised ones round and saturate."""
        values = np.asarray(real)
        if quantization := self.quantization:
            steps = np.rint(values / quantization.scales(values.ndim).astype(np.float64))
            values = np.clip(steps + quantization.zero_points(values.ndim), *self.dtype.limits)
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype.numpy)


TypeLike = ElementType | str

# Each holds about -4 to 4. Scales may be compiled into kernels, so cases share these few.
QUINT8 = ElementType("uint8", Quantization(0.03, 121))
QINT8 = ElementType("int8", Quantization(0.035, -7))
QINT16 = ElementType("int16", Quantization(0.00015))

QUANTIZED = (QUINT8, QINT8, QINT16)
FLOATS = ("float32", "float16", "bfloat16", "float64")
INTEGERS = tuple(str(dtype) for dtype in DataType if dtype.is_integer)
REALS: tuple[TypeLike, ...] = (*FLOATS, *QUANTIZED)
ALL_TYPES: tuple[TypeLike, ...] = ("bool", *INTEGERS, *REALS)


@attrs.frozen
class Operand:
    """An input whose stored values are made only when its case runs."""

    info: TensorInfo
    make: Callable[[np.random.Generator], Array]

    def as_constant(self, constant: bool = True) -> Operand:
        return Operand(attrs.evolve(self.info, constant=constant), self.make)


def random(
    shape: Iterable[int], kind: TypeLike = "float32", within: tuple[float, float] | None = None
) -> Operand:
    """An input of uniformly random values. They are seeded by the name of the case that uses it.

    Args:
        shape: The input's shape.
        kind: A type's name, or a quantised type such as `QINT8`.
        within: The lowest and highest value. By default, floats and quantised values lie between -3
            and 3, and plain integers cover their type's whole range.

    Raises:
        InvalidLayerError: The shape or the type is invalid.

    Examples:
        >>> from armpy_layer_tests.operands import QINT8, random
        >>> print(random((2, 3), QINT8).info)
        quantised int8[2, 3]
    """
    element = ElementType.of(kind)
    info = element.info(shape)

    def make(rng: np.random.Generator) -> Array:
        if info.dtype.is_float or info.quantization:
            low, high = within or (-3, 3)
            return element.encode(rng.uniform(low, high, info.shape))
        low, high = map(int, within or info.dtype.limits)
        return np.asarray(rng.integers(low, high, info.shape, info.dtype.numpy, endpoint=True))

    return Operand(info, make)


def literal(values: Any, kind: TypeLike | None = None) -> Operand:
    """Stored values, of their own type by default. A Boolean operand keeps raw uint8 bytes."""
    element = ElementType.of(kind or np.asarray(values).dtype.name)
    dtype = np.uint8 if element.dtype is DataType.BOOLEAN else element.dtype.numpy
    stored = np.array(values, dtype)
    return Operand(element.info(stored.shape), lambda rng: stored.copy())
