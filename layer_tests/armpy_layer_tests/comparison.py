"""Compares tensors element by element, and describes the differences."""

from __future__ import annotations

import numpy as np

from armpy import DataType, TensorInfo
from armpy.tensor import Array

#: The 16-bit types get one unit in the last place, because they are computed in float32.
RELATIVE_TOLERANCES = {
    DataType.FLOAT16: 2.0**-10,
    DataType.BFLOAT16: 2.0**-7,
    DataType.FLOAT32: 1e-5,
    DataType.FLOAT64: 1e-12,
}
_ELEMENTS_SHOWN = 5


def differing(actual: Array, expected: Array) -> Array:
    """Where two arrays are unequal. NaN equals NaN, and a true Boolean must be the byte 1."""
    actual, expected = _comparable(actual), _comparable(expected)
    return np.asarray((actual != expected) & ~(np.isnan(actual) & np.isnan(expected)))


def outside_tolerance(actual: Array, expected: Array, info: TensorInfo, magnitude: float) -> Array:
    """Where a result is wrong. Quantised values may be one step off, plain integers not at all."""
    wrong = differing(actual, expected)
    if not (info.quantization or info.dtype.is_float):
        return wrong
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        if info.quantization:
            return np.asarray(np.abs(actual - expected) > 1)
        allowed = RELATIVE_TOLERANCES[info.dtype] * (np.abs(expected) + magnitude)
        return np.asarray(wrong & ~(np.isfinite(expected) & (np.abs(actual - expected) <= allowed)))


def poison_for(expected: Array) -> Array:
    """Values to fill an output with before a run, so that an unwritten element is always wrong."""
    dtype = DataType(expected.dtype)
    if dtype.is_float:
        return np.where(np.isnan(_comparable(expected)), 0, np.nan).astype(expected.dtype)
    if dtype is DataType.BOOLEAN:
        return np.asarray(~expected)
    return np.asarray(expected ^ expected.dtype.type(1 << (8 * dtype.itemsize - 2)))


def describe(wrong: Array, actual: Array, expected: Array) -> str:
    """How many elements are wrong, and the first of them."""
    actual, expected = _comparable(actual), _comparable(expected)
    lines = [
        f"  at {index}: {actual[tuple(index)]}, expected {expected[tuple(index)]}"
        for index in np.argwhere(wrong)[:_ELEMENTS_SHOWN].tolist()
    ]
    return "\n".join([f"{np.count_nonzero(wrong)} of {wrong.size} elements", *lines])


def _comparable(values: Array) -> Array:
    if values.dtype == np.bool_:
        return values.view(np.uint8)
    return values.astype(np.float32) if DataType(values.dtype).is_half else values
