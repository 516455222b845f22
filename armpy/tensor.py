"""What is known about a tensor apart from its values: shape, type and quantisation."""

from __future__ import annotations

import enum
import functools
import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np
import numpy.typing as npt

from armpy.errors import InvalidLayerError, UnsupportedError
from armpy.sizes import Size, index, largest

Shape = tuple[int, ...]
Array = npt.NDArray[Any]

MAX_RANK = 16
MAX_ELEMENTS = 2**31 - 1  # kernels index with 32-bit integers
MAX_BYTES = 128 << 30


def check_total_bytes(total: int, subject: str) -> None:
    if total > MAX_BYTES:
        raise UnsupportedError(
            f"{subject} need at least {total >> 30} GiB; the limit is {MAX_BYTES >> 30} GiB"
        )


class DataType(enum.StrEnum):
    """The type of a tensor's elements.

    The values are NumPy's names, and `DataType(x)` also takes a NumPy dtype or scalar type. A
    member equals its name, its NumPy dtype and its scalar type. It hashes as its name does.

    Some types are *storage-only*: an element can be moved and cast, but takes no part in
    arithmetic. These are complex64, the floats of up to 8 bits and the integers of under 8. The
    small ones take a byte each, as in `ml_dtypes`.

    Raises:
        InvalidLayerError: `DataType(x)` is given something that is no tensor type.

    Examples:
        >>> armpy.DataType(np.int8)
        <DataType.INT8: 'int8'>
        >>> armpy.DataType.FLOAT32 == np.float32
        True
    """

    BOOLEAN = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E4M3FNUZ = "float8_e4m3fnuz"
    FLOAT8_E5M2 = "float8_e5m2"
    FLOAT8_E5M2FNUZ = "float8_e5m2fnuz"
    FLOAT8_E8M0FNU = "float8_e8m0fnu"
    FLOAT6_E2M3FN = "float6_e2m3fn"
    FLOAT6_E3M2FN = "float6_e3m2fn"
    FLOAT4_E2M1FN = "float4_e2m1fn"
    INT4 = "int4"
    UINT4 = "uint4"
    INT2 = "int2"
    UINT2 = "uint2"
    COMPLEX64 = "complex64"

    if TYPE_CHECKING:

        def __new__(cls, value: object) -> Self: ...

    @classmethod
    def _missing_(cls, value: object) -> DataType:
        if isinstance(value, np.dtype) and value in _BY_NUMPY_TYPE:
            return _BY_NUMPY_TYPE[value]
        name = np.dtype(value).name if isinstance(value, np.dtype | type) else str(value)
        for member in cls:
            if name in (member.value, member.name.lower()):
                return member
        raise _UnknownDataTypeError(f"{name!r} is no tensor type; the types are {', '.join(cls)}")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        if isinstance(other, type) and other in _NUMBER_TYPES:
            other = np.dtype(other)
        if isinstance(other, np.dtype):
            return bool(self.numpy == other)
        return other is self.numpy.type or NotImplemented

    def __ne__(self, other: object) -> bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    __hash__ = str.__hash__

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy dtype. For bfloat16 and the small types it comes from `ml_dtypes`."""
        if self._is_numpy_type:
            return np.dtype(self.value)
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, self.value))

    @property
    def _is_numpy_type(self) -> bool:
        return self is DataType.COMPLEX64 or not (self is DataType.BFLOAT16 or self.is_storage_only)

    @functools.cached_property
    def bits(self) -> int:
        """How many bits hold an element's value. A Boolean counts as 8."""
        return int(digits[0]) if (digits := re.search(r"\d+", self.value)) else 8

    @functools.cached_property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return max(self.bits // 8, 1)

    @functools.cached_property
    def is_storage_only(self) -> bool:
        """Whether elements can only be moved and cast. Such a type is no float and no integer."""
        return self.bits < 8 or self.value.startswith(("float8", "complex"))

    @functools.cached_property
    def is_float(self) -> bool:
        """Whether this is a floating type, of 16 bits or more."""
        return "float" in self.value and not self.is_storage_only

    @functools.cached_property
    def is_integer(self) -> bool:
        """Whether this is a signed or unsigned integer type. Boolean is not one."""
        return "int" in self.value and not self.is_storage_only

    @functools.cached_property
    def is_unsigned(self) -> bool:
        return self.is_integer and self.value.startswith("uint")

    @functools.cached_property
    def is_half(self) -> bool:
        """Whether this is a 16-bit float, which is stored as such but computed in float32."""
        return self.is_float and self.itemsize == 2

    @functools.cached_property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value; the infinities for a floating type."""
        if "float" in self.value or self is DataType.COMPLEX64:
            return -math.inf, math.inf
        if self is DataType.BOOLEAN:
            return False, True
        lowest = 0 if self.value.startswith("uint") else -(2 ** (self.bits - 1))
        return lowest, lowest + 2**self.bits - 1


#: Speeds up the usual look-up, by dtype. The types of `ml_dtypes` are left out: its import is slow.
_BY_NUMPY_TYPE = {each.numpy: each for each in DataType if each._is_numpy_type}
#: The classes that stand for exactly one dtype, unlike abstract ones such as np.floating.
_NUMBER_TYPES = {bool, int, float, *(np.dtype(code).type for code in np.typecodes["All"])}


class _UnknownDataTypeError(InvalidLayerError, ValueError):
    """Also a ValueError, which is the only error that `enum` lets a failed look-up raise."""


def _to_scale(scale: npt.ArrayLike) -> float | tuple[float, ...]:
    with np.errstate(over="ignore"):
        values = np.asarray(scale, np.float32)
    return tuple(values.ravel().tolist()) if values.ndim else values.item()


def _to_zero_point(zero_point: npt.ArrayLike) -> int | tuple[int, ...]:
    values = np.asarray(zero_point)
    if values.dtype.kind not in "iu":
        raise InvalidLayerError(f"a zero point is an integer, not {zero_point!r}")
    return tuple(values.ravel().tolist()) if values.ndim else values.item()


@attrs.frozen(cache_hash=True)
class Quantization:
    """How stored integers map to real numbers: `real = (stored - zero_point) * scale`.

    Attributes:
        scale: The real size of one step. With an `axis`, a list with one scale for each index of
            that axis. Scales are rounded to float32, as model files store them.
        zero_point: The integer that stands for zero. With an `axis`, it may be a list too.
        axis: The axis along which the scale varies, or None if the tensor has one scale.

    Raises:
        InvalidLayerError: A scale is not finite and above zero, a zero point is no integer, a list
            of scales lacks an axis or the reverse, or the two lists differ in length.

    Examples:
        >>> armpy.Quantization(0.5, zero_point=128)
        Quantization(scale=0.5, zero_point=128, axis=None)
        >>> armpy.Quantization([0.5, 0.25], axis=0).scale
        (0.5, 0.25)
    """

    scale: float | tuple[float, ...] = attrs.field(converter=_to_scale)
    zero_point: int | tuple[int, ...] = attrs.field(default=0, converter=_to_zero_point)
    axis: int | None = None

    may_hold_sizes: ClassVar[bool] = False

    def __attrs_post_init__(self) -> None:
        scales = np.asarray(self.scale)
        if not np.all(np.isfinite(scales) & (scales > 0)):
            raise InvalidLayerError("a quantisation scale must be finite and above zero")
        if (self.axis is None) != (scales.ndim == 0):
            raise InvalidLayerError("quantisation takes one scale, or a list of them and an axis")
        if np.shape(self.zero_point) not in ((), scales.shape):
            raise InvalidLayerError("quantisation takes one zero point, or one per scale")

    def scales(self, rank: int) -> Array:
        """The scales as float32, shaped to broadcast against a tensor of this rank."""
        return self._along_axis(np.asarray(self.scale, np.float32), rank)

    def zero_points(self, rank: int) -> Array:
        """The zero points as int32, shaped to broadcast against a tensor of this rank."""
        return self._along_axis(np.asarray(self.zero_point, np.int32), rank)

    def _along_axis(self, values: Array, rank: int) -> Array:
        if self.axis is None or not values.ndim:
            return values
        return values.reshape(-1, *[1] * (rank - 1 - self.axis % rank))


def _to_shape(sizes: Iterable[int]) -> Shape:
    try:
        return tuple(map(index, sizes))
    except TypeError:
        raise InvalidLayerError(f"a shape is a sequence of integers, not {sizes!r}") from None


def _extent(shape: Shape) -> int:
    """The number of elements, were each empty axis of size 1. A free size is not asked if it is."""
    return math.prod([largest(x, 1) if type(x) is Size else x or 1 for x in shape])


def _to_data_type(value: DataType | npt.DTypeLike) -> DataType:
    return value if isinstance(value, DataType) else DataType(value)


@attrs.frozen(cache_hash=True)
class TensorInfo:
    """A tensor's shape and type, without its values.

    Attributes:
        shape: The size of each axis. There are at most 16 axes, and fewer than 2**31 elements.
        dtype: The elements' type, given as a `DataType`, its name or a NumPy type.
        quantization: What an integer tensor's values stand for, or None if they are plain.
        constant: Whether the values never change, as weights do not. A workload may then pack them
            once.

    Raises:
        InvalidLayerError: The shape has a negative size or is above the limits, the type is
            unknown, or the quantisation does not fit the type or the shape.

    Examples:
        >>> info = armpy.TensorInfo((2, 3), "int16")
        >>> info.rank, info.size, info.nbytes
        (2, 6, 12)
    """

    shape: Shape = attrs.field(converter=_to_shape)
    dtype: DataType = attrs.field(default=DataType.FLOAT32, converter=_to_data_type)
    quantization: Quantization | None = None
    constant: bool = False

    def __attrs_post_init__(self) -> None:
        if len(self.shape) > MAX_RANK:
            raise InvalidLayerError(f"rank {len(self.shape)} is above the limit of {MAX_RANK}")
        if any(size < 0 for size in self.shape):
            raise InvalidLayerError(f"shape {self.shape} has a negative size")
        if _extent(self.shape) > MAX_ELEMENTS:
            raise InvalidLayerError(
                f"shape {self.shape} is above the limit of {MAX_ELEMENTS} elements"
            )
        if self.quantization is not None:
            self._check_quantization(self.quantization)

    def _check_quantization(self, quantization: Quantization) -> None:
        if not isinstance(quantization, Quantization):
            raise InvalidLayerError(f"{quantization!r} is not a Quantization")
        if not self.dtype.is_integer:
            raise InvalidLayerError(f"only integers can be quantised, not {self.dtype}")
        low, high = self.dtype.limits
        zero_points = np.asarray(quantization.zero_point)
        if zero_points.size and not low <= zero_points.min() <= zero_points.max() <= high:
            raise InvalidLayerError(f"a zero point lies outside the range of {self.dtype}")
        axis, count = quantization.axis, np.size(quantization.scale)
        if axis is not None and not (-self.rank <= axis < self.rank and self.shape[axis] == count):
            raise InvalidLayerError(f"{count} scales do not fit axis {axis} of shape {self.shape}")

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size of all elements in bytes."""
        return self.size * self.dtype.itemsize

    @property
    def is_per_axis(self) -> bool:
        return self.quantization is not None and self.quantization.axis is not None

    def with_shape(self, shape: Iterable[int]) -> TensorInfo:
        """Describe a result with this type and quantisation, but another shape.

        Args:
            shape: The result's shape.

        Returns:
            An info that is never `constant`.

        Raises:
            InvalidLayerError: The shape is invalid, or the quantisation is per axis and the shape
                changes the rank or the size of that axis.
        """
        shape, quantization = tuple(shape), self.quantization
        if quantization and quantization.axis is not None:
            axis = quantization.axis % self.rank
            if len(shape) != self.rank or shape[axis] != self.shape[axis]:
                raise InvalidLayerError(
                    f"{self} is quantised along axis {axis}, which shape {shape} does not keep; "
                    "dequantise it first"
                )
        return TensorInfo(shape, self.dtype, quantization)

    def __str__(self) -> str:
        return f"{'quantised ' if self.quantization else ''}{self.dtype}{list(self.shape)}"
