## Surrounds channels-last images with a constant.
##
## Template parameters
##   dtype                   the elements' type
##   lanes                   the elements in a vector
## Buffers
##   input                   [image][height][length]
##   output                  [image][padded_height][padded_length]
## Scalars
##   value                   the constant
##   lines, chunk_lines      the output's lines in all, and in one task
##   height, padded_height, pad_top    counted in lines
##   length, padded_length, pad_left   counted in elements, which are pixels times channels
##
## A task writes whole lines:
##
##     v v v v v v    \ task 0
##     v x x x x v    /
##     v x x x x v    \ task 1
##     v v v v v v    /
<%!
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="fill(first, end)">\
        #pragma nounroll
        for (int i = ${first}; i < ${end}; i += ${lanes})
            ${store_first(target, dtype, lanes, "(to + i)", f"({value_type(dtype, lanes)})(value)",
                          f"{end} - i")};
</%def>

<%def name="body()">
<% vector = value_type(dtype, lanes) %>\
    const int end_line = min((task + 1) * chunk_lines, lines);
    for (int line = task * chunk_lines; line < end_line; line++) {
        __global ${storage_type(dtype)} *to = output + (size_t)line * padded_length;
        const int down = line % padded_height - pad_top;
        const bool is_copied = (uint)down < (uint)height;
        ${fill("0", "(is_copied ? pad_left : padded_length)")}
        if (!is_copied) continue;
        ${fill("pad_left + length", "padded_length")}
        __global const ${storage_type(dtype)} *from =
            input + ((size_t)(line / padded_height) * height + down) * length;
        for (int i = 0; i < length; i += ${lanes}) {
            const ${vector} values = ${load(target, dtype, lanes, "(from + i)")};
            ${store_first(target, dtype, lanes, "(to + pad_left + i)", "values", "length - i")};
        }
    }
</%def>
