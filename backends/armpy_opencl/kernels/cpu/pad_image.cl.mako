## Surrounds images with `value`. A task is a chunk of output lines; lengths count elements.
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
            ${store_first(target, dtype, lanes, "(to + i)", f"({vector})(value)", "padded_length - i")};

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
