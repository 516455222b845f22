"""Measures how far one tensor is from another."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from armpy.errors import InputError
from armpy.tensor import Array, DataType


def _check_bound(owner: object, field: attrs.Attribute[Any], value: float) -> None:
    if not (isinstance(value, int | float) and 0 <= value < math.inf):
        raise InputError(f"the tolerance {field.name} is a number of 0 or more, not {value!r}")


@attrs.frozen(kw_only=True)
class Tolerance:
    """Floats may differ by `atol` plus `rtol` times the reference's largest finite magnitude.

    Quantised values and integers of up to 16 bits may differ by `steps`; other integers and
    booleans by nothing. An infinity matches only itself, and so does a NaN if `equal_nan` is set.
    """

    rtol: float = attrs.field(default=1e-3, validator=_check_bound)
    atol: float = attrs.field(default=1e-6, validator=_check_bound)
    steps: int = attrs.field(default=1, validator=_check_bound)
    equal_nan: bool = False


@attrs.frozen
class Difference:
    """One tensor against its reference. `problem` is empty if they agree."""

    layer: str
    kind: str
    tensor: str
    #: The largest difference between finite elements, and the largest that would pass.
    error: float
    allowed: float
    problem: str


def measure(
    actual: Array, expected: Array, tolerance: Tolerance, quantized: bool
) -> tuple[float, float, str]:
    """The last three fields of a Difference."""
    if actual.shape != expected.shape:
        return 0, 0, f"its shape is {actual.shape}, not {expected.shape}"
    dtype = DataType(actual.dtype)
    if actual.dtype != expected.dtype and not (dtype.is_float and expected.dtype.kind == "f"):
        return 0, 0, f"its type is {dtype}, not {expected.dtype}"
    ours, theirs = actual.ravel(), expected.ravel()
    if dtype.is_float:
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        allowed = float(tolerance.atol + tolerance.rtol * scale)
        finite = np.isfinite(ours) & np.isfinite(theirs)
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs) & tolerance.equal_nan)
        with np.errstate(all="ignore"):
            errors = np.where(finite, np.abs(ours - theirs), 0)
        wrong = np.where(finite, errors > allowed, ~same)
    else:
        stepped = quantized or (dtype.is_integer and dtype.itemsize <= 2)
        allowed = tolerance.steps if stepped else 0
        # Unsigned arithmetic gives the distance between any two 64-bit integers exactly.
        larger, smaller = np.maximum(ours, theirs), np.minimum(ours, theirs)
        errors = larger.astype(np.uint64) - smaller.astype(np.uint64)
        wrong = errors > allowed
    error = float(errors.max(initial=0))
    if not wrong.any():
        return error, allowed, ""
    worst = errors.argmax() if error > allowed else wrong.argmax()
    index = [int(each) for each in np.unravel_index(worst, actual.shape)]
    form = ".7g" if dtype.is_float else ""
    found = f"at {index} it has {ours[worst]:{form}} where the reference has {theirs[worst]:{form}}"
    return error, allowed, f"{wrong.sum()} of {wrong.size} values fail; {found}"
