"""C text for the multiply-add at the heart of convolutions and matrix products."""

from __future__ import annotations

from armpy import DataType
from armpy_opencl.codegen.aligned import load_aligned
from armpy_opencl.codegen.target import Target
from armpy_opencl.codegen.vectors import load


def load_factor(target: Target, dtype: DataType, width: int, pointer: str) -> str:
    """Like `load` from global memory, but the device converts float16, which may alter a NaN."""
    if dtype is not DataType.FLOAT16:
        return load(target, dtype, width, pointer)
    if target.native:
        return _f16c(width, f"LOAD_UNALIGNED(ushort{width}, {pointer})")
    return f"vload_half{width if width > 1 else ''}(0, (__global const half *)({pointer}))"


def load_aligned_factor(dtype: DataType, width: int, pointer: str) -> str:
    """`load_factor` for a whole vector at an aligned place."""
    if dtype is DataType.FLOAT16:
        return f"vloada_half{width}(0, (__global const half *)({pointer}))"
    return load_aligned(dtype, width, pointer)


def _f16c(width: int, stored: str) -> str:
    """Every processor with AVX2 has this instruction."""
    return f'({{ float{width} f_; __asm__("vcvtph2ps %1, %0" : "=v"(f_) : "v"({stored})); f_; }})'


def broadcast(target: Target, vector: str, dtype: DataType, dot: int, name: str, at: str) -> str:
    """Declare `name` with the `dot` input values at a pointer in every lane."""
    if dtype is DataType.FLOAT16 and target.native:
        return f"const {vector} {name} = {_f16c(target.lanes, f'(ushort{target.lanes})(*({at}))')};"
    if dot == 1:
        return f"const {vector} {name} = ({vector}){load_factor(target, dtype, 1, at)};"
    if dot == 4:
        # The instruction wants unsigned inputs; the schedule allows for the shift by 128.
        shift = "" if dtype.is_unsigned else " ^ (int)0x80808080"
        return f"const {vector} {name} = ({vector})(*(__global const int *)({at})){shift};"
    widen = "vpmovzxbw" if dtype.is_unsigned else "vpmovsxbw"
    pairs = f"(short{target.lanes})(*(__global const short *)({at}))"
    return f'{vector} {name}; __asm__("{widen} %1, %0" : "=v"({name}) : "v"({pairs}));'


def multiply_add(target: Target, vector: str, dot: int, sums: str, x: str, weights: str) -> str:
    """Add products to `sums`. Each 32-bit lane holds `dot` integers, which are summed together."""
    if dot == 1:
        return f"{sums} += {x} * {weights};"
    operands = f'"v"({x}), "v"({weights})'
    if target.has("avx512vnni"):
        instruction = "vpdpbusd" if dot == 4 else "vpdpwssd"
        return f'__asm__("{instruction} %2, %1, %0" : "+v"({sums}) : {operands});'
    pairs = f'__asm__("vpmaddwd %2, %1, %0" : "=v"(pairs) : {operands});'
    return f"{{ {vector} pairs; {pairs} {sums} += pairs; }}"
