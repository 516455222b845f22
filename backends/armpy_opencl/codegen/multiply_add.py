"""C text for the multiply-add at the heart of convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from armpy import DataType
from armpy_opencl.codegen.aligned_access import load_aligned
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.vectors import cast, load, reinterpret


def load_factor(target: Target, dtype: DataType, width: int, pointer: str) -> str:
    """Load a factor of a product from global memory.

    Unlike `load`, this lets the hardware convert float16. That is faster, but may alter a NaN.
    """
    converted = target.load_float16(width, pointer) if dtype is DataType.FLOAT16 else None
    return converted or load(target, dtype, width, pointer)


def load_aligned_factor(dtype: DataType, width: int, pointer: str) -> str:
    """`load_factor` for a whole vector at an aligned place."""
    if dtype is DataType.FLOAT16:
        return f"vloada_half{width}(0, (__global const half *)({pointer}))"
    return load_aligned(dtype, width, pointer)


def broadcast(target: Target, vector: str, dtype: DataType, dot: int, name: str, at: str) -> str:
    """Declare `name`, a `vector` that has the `dot` inputs at the pointer `at` in every lane."""
    return (
        target.broadcast(vector, dtype, dot, name, at)
        or f"const {vector} {name} = ({vector}){load_factor(target, dtype, 1, at)};"
    )


def interleave(
    target: Target, dtype: DataType, width: int, dot: int, pointers: Sequence[str]
) -> str:
    """Load 8-bit inputs for `multiply_add`, so that each lane has one from each pointer.

    If there are fewer than `dot` pointers, the other weights must be zero.
    """
    bits, parts = 32 // dot, []
    for place, pointer in enumerate(pointers):
        values = load(target, dtype, width, pointer)
        part = f"({cast(target, 'uint', width, values)} & {(1 << bits) - 1}u) << {bits * place}"
        parts.append(f"({part})")
    flipped = " ^ 0x80808080u" if target.dot_input_shift(dtype, dot) else ""
    return reinterpret(target, "int", width, f"(({' | '.join(parts)}){flipped})")


def multiply_add(target: Target, vector: str, dot: int, sums: str, x: str, weights: str) -> str:
    """A statement that adds `dot` products to each lane of `sums`."""
    if dot == 1:
        return f"{sums} += {x} * {weights};"
    return target.dot_product(vector, dot, sums, x, weights)
