"""C text that moves whole vectors at aligned places in global memory.

`vloadn` promises only an element's alignment, so a GPU's compiler may split it into scalar loads.
Every tensor starts aligned, so these work wherever the offset is a multiple of the width.
"""

from __future__ import annotations

from armpy import DataType
from armpy.sizes import same
from armpy_opencl.codegen.types import storage_type, vector_of
from armpy_opencl.codegen.vectors import decode, encode


def aligned_width(row_length: int) -> int:
    """The vector width at which every row of this length starts aligned: 4, or else 1."""
    return 4 if same(row_length % 4, 0) else 1


def load_aligned(dtype: DataType, width: int, pointer: str) -> str:
    vector = vector_of(storage_type(dtype), width)
    return decode(dtype, width, f"(*(__global const {vector} *)({pointer}))")


def store_aligned(dtype: DataType, width: int, pointer: str, value: str) -> str:
    vector = vector_of(storage_type(dtype), width)
    return f"*(__global {vector} *)({pointer}) = {encode(dtype, width, value)}"
