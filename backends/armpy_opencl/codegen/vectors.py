"""C text that moves and converts 1, 4, 8 or 16 elements of any type.

Pointers are to the storage type, in any address space, and need no vector alignment. Stores are
statements that lack their semicolon. Arguments may be evaluated more than once.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy import DataType
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.types import storage_type, value_type, vector_of


def load(target: Target, dtype: DataType, width: int, pointer: str) -> str:
    if width == 1:
        stored = f"(*({pointer}))"
    elif target.uses_clang_extensions:
        stored = f"LOAD_UNALIGNED({storage_type(dtype)}{width}, {pointer})"
    else:
        stored = f"vload{width}(0, {pointer})"
    return decode(dtype, width, stored)


def store(target: Target, dtype: DataType, width: int, pointer: str, value: str) -> str:
    stored = encode(dtype, width, value)
    if width == 1:
        return f"*({pointer}) = {stored}"
    if target.uses_clang_extensions:
        return f"STORE_UNALIGNED({storage_type(dtype)}{width}, {pointer}, ({stored}))"
    return f"vstore{width}({stored}, 0, {pointer})"


def store_first(
    target: Target, dtype: DataType, width: int, pointer: str, value: str, count: str | int
) -> str:
    """Store the lanes below `count`, which may be negative or above `width`."""
    whole = store(target, dtype, width, pointer, value)
    if width == 1:
        return f"do {{ if (({count}) > 0) {whole}; }} while (0)"
    if masked := target.masked_store(dtype, width, pointer, encode(dtype, width, value), count):
        return masked
    copy = f"for (int lane_ = 0; lane_ < ({count}); lane_++) ({pointer})[lane_] = lanes_[lane_];"
    if target.uses_clang_extensions:
        # Clang would vectorise that loop into a hundred instructions. So each bit of the count
        # copies its own run of lanes instead.
        runs = [
            f"if (({count}) & {run}) {{ const int done_ = ({count}) & {width - 2 * run}; "
            f"__builtin_memcpy(({pointer}) + done_, lanes_ + done_, {run * dtype.itemsize}); }}"
            for run in (8, 4, 2, 1)
            if run < width
        ]
        copy = f"if (({count}) > 0) {{ {' '.join(runs)} }}"
    return (
        f"do {{ if (({count}) >= {width}) {whole}; else {{ {storage_type(dtype)} lanes_[{width}]; "
        f"{store(target, dtype, width, 'lanes_', value)}; {copy} }} }} while (0)"
    )


def convert(target: Target, source: DataType, dtype: DataType, width: int, value: str) -> str:
    """Convert as Cast does: floats truncate and saturate, NaN gives 0, and integers wrap."""
    value = f"({value})"
    if source is dtype:
        return value
    if dtype is DataType.BOOLEAN:
        return boolean(target, width, f"{value} != ({value_type(source, width)})(0)")
    if dtype.is_integer and source.is_float:
        return _saturate(
            target, DataType.FLOAT32 if source.is_half else source, dtype, width, value
        )
    if source is DataType.FLOAT64 and dtype is DataType.FLOAT16:
        # This goes through float, and rounding twice could turn a near tie the wrong way. So
        # float's last bit is set if any of the bits below it is.
        bits, low = reinterpret(target, "ulong", width, value), "0x1fffffffUL"
        sticky = f"({bits} | (({bits} & {low}) + {low})) & ~{low}"
        value = reinterpret(target, "double", width, sticky)
    return decode(dtype, width, encode(dtype, width, cast(target, value_type(dtype), width, value)))


def _saturate(target: Target, source: DataType, dtype: DataType, width: int, x: str) -> str:
    """A float as an integer. It is clamped first, since C leaves other values undefined."""

    def real(number: float) -> str:
        suffix = "f" if source is DataType.FLOAT32 else ""
        return f"({value_type(source, width)})({float(number).hex()}{suffix})"

    low, high = dtype.limits
    top = min(high, int(np.nextafter(source.numpy.type(high + 1), source.numpy.type(0))))
    capped = f"({x} < {real(top)} ? {x} : {real(top)})"
    inside = f"({x} > {real(low)} ? {capped} : ({x} == {x} ? {real(low)} : {real(0)}))"
    if dtype.itemsize < 4:
        inside = cast(target, "int", width, inside)
    result = cast(target, value_type(dtype), width, inside)
    if top == high:
        return result
    highest = f"({value_type(dtype, width)})({high}{'UL' if dtype.itemsize == 8 else 'U'})"
    return select(target, dtype, width, f"{x} > {real(top)}", highest, result)


def decode(dtype: DataType, width: int, stored: str) -> str:
    """From the storage type to the value type."""
    return f"decode_{dtype}_{width}({stored})" if dtype.is_half else stored


def encode(dtype: DataType, width: int, value: str) -> str:
    """From the value type to the storage type, rounding to nearest even."""
    return f"encode_{dtype}_{width}({value})" if dtype.is_half else value


def cast(target: Target, scalar: str, width: int, value: str) -> str:
    """C's own conversion of each lane to the type named `scalar`."""
    if width == 1:
        return f"(({scalar})({value}))"
    if target.uses_clang_extensions:
        return f"__builtin_convertvector({value}, {scalar}{width})"
    return f"convert_{scalar}{width}({value})"


def reinterpret(target: Target, scalar: str, width: int, value: str) -> str:
    """The same bits as `width` lanes of the type named `scalar`."""
    vector = vector_of(scalar, width)
    return (
        f"__builtin_astype({value}, {vector})"
        if target.uses_clang_extensions
        else f"as_{vector}({value})"
    )


def shuffle(target: Target, scalar: str, a: str, b: str, picks: Sequence[int]) -> str:
    """Lanes of two vectors that are as wide as the result. Those of `b` count on from `a`'s."""
    if target.uses_clang_extensions:
        return f"__builtin_shufflevector({a}, {b}, {', '.join(map(str, picks))})"
    width = len(picks)
    lanes = (f"({a if pick < width else b}).s{pick % width:x}" for pick in picks)
    return f"({scalar}{width})({', '.join(lanes)})"


def boolean(target: Target, width: int, comparison: str) -> str:
    """A comparison's result as uchar 0 or 1. Vectors compare to -1 where scalars give 1."""
    return cast(target, "uchar", width, f"{'-' if width > 1 else ''}({comparison})")


def select(target: Target, dtype: DataType, width: int, comparison: str, yes: str, no: str) -> str:
    """Choose between values of `dtype` by a comparison of any type."""
    mask = storage_type(DataType(f"int{32 if dtype.is_half else 8 * dtype.itemsize}"))
    return f"({cast(target, mask, width, comparison)} ? {yes} : {no})"
