## What the text from codegen/vectors.py relies on. Functions that go unused are only parsed.
<%!
from armpy_opencl.codegen import vectors
from armpy_opencl.codegen.types import vector_of
%>\
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
## An offset into a tensor. It always fits an int, but a processor addresses faster with a long.
## WIDE_OR_NARROW likewise picks between texts that compute one value with and without longs.
#ifdef NARROW_INDEX
typedef int index_t;
#define WIDE_OR_NARROW(wide, narrow) (narrow)
#else
typedef long index_t;
#define WIDE_OR_NARROW(wide, narrow) (wide)
#endif
% if target.uses_clang_extensions:
## Wide vectors only ever go to inlined functions, so their ABI does not matter.
#pragma clang diagnostic ignored "-Wpsabi"
#define LOAD_UNALIGNED(T, p) ({ T loaded_; __builtin_memcpy(&loaded_, p, sizeof(T)); loaded_; })
#define STORE_UNALIGNED(T, p, v) ({ T stored_ = v; __builtin_memcpy(p, &stored_, sizeof(T)); })
% endif

${target.declarations()}

## 16-bit floats by their bits, which needs no extension and keeps subnormals where floats flush.
% for width in (1, 4, 8, 16):
<%
    F, U, H = (vector_of(scalar, width) for scalar in ("float", "uint", "ushort"))
    cast = lambda scalar, value: vectors.cast(target, scalar, width, value)
    bits_as = lambda scalar, value: vectors.reinterpret(target, scalar, width, value)
%>\
${target.function()} ${F} decode_float16_${width}(${H} stored) {
    const ${U} h = ${cast("uint", "stored")}, m = h & 0x7fffu;
    const ${U} subnormal = ${bits_as("uint", cast("float", cast("int", "m")) + " * 0x1p-24f")};
    const ${U} normal = (m << 13) + (m < 0x7c00u ? (${U})(0x38000000u) : (${U})(0x70000000u));
    return ${bits_as("float", "(m < 0x400u ? subnormal : normal) | ((h ^ m) << 16)")};
}
${target.function()} ${H} encode_float16_${width}(${F} value) {
    const ${U} u = ${bits_as("uint", "value")}, m = u & 0x7fffffffu, payload = (m >> 13) & 0x3ffu;
    const ${U} subnormal = ${bits_as("uint", bits_as("float", "m") + " + 0.5f")} - 0x3f000000u;
    ${U} h = m < 0x38800000u ? subnormal : (m - 0x37fff001u + (payload & 1u)) >> 13;
    h = m < 0x47800000u ? h : (${U})(0x7c00u);
    h |= m > 0x7f800000u ? (payload != 0u ? payload : (${U})(0x200u)) : (${U})(0u);
    return ${cast("ushort", "h | ((u ^ m) >> 16)")};
}
${target.function()} ${F} decode_bfloat16_${width}(${H} stored) {
    return ${bits_as("float", cast("uint", "stored") + " << 16")};
}
${target.function()} ${H} encode_bfloat16_${width}(${F} value) {
    const ${U} u = ${bits_as("uint", "value")}, kept_nan = (u & 0x7f0000u) != 0u ? u : u | 0x400000u;
    return ${cast("ushort", "(value == value ? u + 0x7fffu + ((u >> 16) & 1u) : kept_nan) >> 16")};
}
% endfor
