## Copies a tile of a stack of matrices, from one strided walk to another.
##   dtype, width  the unsigned type of an element's size, and the elements in a vector
##   stack_axes    how many axes number the matrices; each has a size and two strides as scalars
##   sides         the blocks that can be transposed in registers. The scalar `side` picks one if
##                 the source is dense down the rows and the result across the columns.
<%!
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store
%>
<%namespace name="output_row" file="store_row.cl.mako"/>

<%def name="transpose(width)">
<% T, V = value_type(dtype), value_type(dtype, width) %>
for (int down = 0; down <= (end_row - first_row - 1) / ${width}; down++)
for (int across = 0; across < column_count; across += ${width}) {
    ## A block that would cross the edge moves back, and writes some elements a second time.
    int row = first_row + down * ${width}, column = first_column + across;
    if (row > rows - ${width}) row = rows - ${width};
    if (column > columns - ${width}) column = columns - ${width};
    __global const ${T} *from = source + (source_start + column * source_column_stride + row);
    __global ${T} *to = result + (result_start + row * result_row_stride + column);
    % for i in range(width):
    const ${V} v0_${i} = ${load(target, dtype, width, f"from + {i} * source_column_stride")};
    % endfor
    ## Each round moves one bit of the lane's number into the vector's number.
    <% rounds = width.bit_length() - 1 %>
    % for n in range(rounds):
    % for i in range(width // 2):
    const ${V} v${n + 1}_${i} = (${V})(v${n}_${2 * i}.even, v${n}_${2 * i + 1}.even);
    const ${V} v${n + 1}_${i + width // 2} = (${V})(v${n}_${2 * i}.odd, v${n}_${2 * i + 1}.odd);
    % endfor
    % endfor
    % for i in range(width):
    ${store(target, dtype, width, f"to + {i} * result_row_stride", f"v{rounds}_{i}")};
    % endfor
}
</%def>

<%def name="find_matrix()">
int source_start = source_offset, result_start = result_offset, rest = matrix;
% for axis in reversed(range(stack_axes)):
source_start += rest % size${axis} * source_stride${axis};
result_start += rest % size${axis} * result_stride${axis};
rest /= size${axis};
% endfor
</%def>

<%def name="body()">
<% T, V = value_type(dtype), value_type(dtype, width) %>
<%include file="matrix_tile.cl.mako"/>
${find_matrix()}

% for each in sides:
if (side == ${each}) {
    ${transpose(each)}
    return;
}
% endfor
source_start += first_column * source_column_stride;
result_start += first_column * result_column_stride;
for (int row = first_row; row < end_row; row++) {
    __global const ${T} *from = source + (source_start + row * source_row_stride);
    __global ${T} *to = result + (result_start + row * result_row_stride);
    if (result_column_stride == 1 && source_column_stride == 1) {
        ${output_row.store(dtype, width, load(target, dtype, width, "from + column"))}
    } else if (result_column_stride == 1 && source_column_stride == 0) {
        const ${V} repeated = (${V})(*from);
        ${output_row.store(dtype, width, "repeated")}
    } else {
        for (index_t column = 0; column < column_count; column++)
            to[column * result_column_stride] = from[column * source_column_stride];
    }
}
</%def>
