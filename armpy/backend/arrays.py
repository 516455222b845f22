"""Turns what callers pass as data into arrays of a given type, without losing anything."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.errors import InputError
from armpy.expressions.storage_types import working_type
from armpy.tensor import Array, DataType, Shape

_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")


def conform(values: Any, dtype: DataType, what: str, shape: Shape | None = None) -> Array:
    """`values` as a contiguous array of `dtype`, or an InputError that names `what`.

    A floating type accepts floats of any width, and an integer type accepts any integers that it
    can hold. Python's numbers and lists have no type of their own, so a floating type accepts whole
    numbers from those too.
    """
    array = as_array(values, what)
    if shape is not None and array.shape != shape:
        raise InputError(f"{what} has shape {array.shape}, but {shape} is expected")
    if dtype is DataType.BOOLEAN and array.dtype in (np.bool_, np.uint8):
        return np.asarray(array.view(np.uint8) != 0, order="C")
    if array.dtype == dtype.numpy:
        return np.asarray(array, order="C")
    _check_conversion(array, dtype, what, typeless=isinstance(values, list | tuple | int))
    with np.errstate(over="ignore"):
        return np.asarray(array, dtype.numpy, order="C")


def as_array(values: Any, what: str) -> Array:
    """An array of whatever NumPy or DLPack can read from the host's memory."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ndarray) and isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{what} is a masked array; say what the gaps hold with .filled(value)")
    readable = isinstance(values, memoryview) or any(hasattr(values, each) for each in _PROTOCOLS)
    try:
        if not readable and hasattr(values, "__dlpack__"):
            return np.from_dlpack(values)
        if readable or not hasattr(values, "shape"):
            return np.asarray(values)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        raise InputError(f"{what} is not an array that the host can read: {error}") from None
    raise InputError(
        f"{what} is a {type(values).__module__}.{type(values).__name__}, "
        "which none of the backends in use can read; convert it to a NumPy array"
    )


def _check_conversion(array: Array, dtype: DataType, what: str, typeless: bool) -> None:
    is_integer = array.dtype.kind in "iu"
    if typeless and not array.size:
        return
    if working_type(dtype).is_float and ("float" in array.dtype.name or (is_integer and typeless)):
        return
    if dtype is DataType.COMPLEX64 and (array.dtype.kind in "cf" or (is_integer and typeless)):
        return
    if not (working_type(dtype).is_integer and is_integer):
        raise InputError(f"{what} has type {array.dtype.name}, but {dtype} is expected")
    low, high = dtype.limits
    if array.size and not low <= int(array.min()) <= int(array.max()) <= high:
        raise InputError(
            f"{what} has type {array.dtype.name} with values from {array.min()} to {array.max()}, "
            f"which the expected {dtype} cannot hold"
        )
