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
## A task fills each of its lines with the constant, and then copies the input over it:
##
##     v v v v v v    \ task 0
##     v x x x x v    /
##     v x x x x v    \ task 1
##     v v v v v v    /
<%!
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="body()">
<% vector = value_type(dtype, lanes) %>\
    const int end_line = min((task + 1) * chunk_lines, lines);
    for (int line = task * chunk_lines; line < end_line; line++) {
        __global ${storage_type(dtype)} *to = output + (size_t)line * padded_length;
        for (int i = 0; i < padded_length; i += ${lanes})
            ${store_first(target, dtype, lanes, "(to + i)", f"({vector})(value)",
                          "padded_length - i")};

        const int down = line % padded_height - pad_top;
        if ((uint)down >= (uint)height) continue;
        __global const ${storage_type(dtype)} *from =
            input + ((size_t)(line / padded_height) * height + down) * length;
        for (int i = 0; i < length; i += ${lanes}) {
            const ${vector} values = ${load(target, dtype, lanes, "(from + i)")};
            ${store_first(target, dtype, lanes, "(to + pad_left + i)", "values", "length - i")};
        }
    }
</%def>
