## Reduces the middle axis of [outer][axis_length][columns]. A long axis is cut into parts, whose
## results a second launch reduces.
##
## Template parameters
##   operation             "sum", "prod", "max" or "min"
##   dtype, result_dtype   they differ only where 16-bit floats are reduced through float32 parts
##   width                 the elements in a vector
##   dense                 true if there is one column, so that vectors lie along the reduced axis
## Buffers
##   source                [outer][axis_length][columns]
##   result                [outer][parts][columns]; the tiles cover it as outer * parts rows
## Scalars, besides those of matrix_tile.cl.mako
##   axis_length
##   parts, part_length    how the axis is cut
##
## How a task reads one part:
##
##     dense                                      not dense
##     [width][width][tail]  ->  one result       [width]  |
##                                                [width]  |  part_length
##                                                [width]  v
##                                                `width` results
<%!
from armpy import DataType
from armpy_opencl.codegen.reductions import fold, identity
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, select, store, store_first

BLOCK = 16
%>

## Combines `steps` vectors, which lie `stride` apart from the pointer `from`, into a new variable
## `total`. It works in independent blocks, which a processor can overlap. A float sum carries the
## rounding error of each block on to the next (Kahan's summation).
## `read` replaces the C text that loads the vector at `from`.
<%def name="accumulate(steps, stride, read=None)">
<%
    vector, neutral = value_type(dtype, width), identity(operation, dtype, width)
    compensated = operation == "sum" and dtype.is_float
%>
    ${vector} total = ${neutral}${", excess = total" if compensated else ""};
    for (int left = ${steps}; left > 0; left -= ${BLOCK}) {
        ${vector} block = ${neutral};
        for (int i = left < ${BLOCK} ? left : ${BLOCK}; i > 0; i--, from += ${stride}) {
            const ${vector} value = ${read or load(target, dtype, width, "from")};
            block = ${fold(operation, dtype, "block", "value")};
        }
        % if compensated:
        const ${vector} addend = block - excess, sum = total + addend;
        excess = (sum - total) - addend;
        ## An infinite sum has no error to carry, and must not turn into NaN.
        excess = excess - excess == ${neutral} ? excess : ${neutral};
        total = sum;
        % else:
        total = ${fold(operation, dtype, "total", "block")};
        % endif
    }
</%def>

<%def name="body()">
<% vector = value_type(dtype, width) %>
<%include file="matrix_tile.cl.mako"/>
for (int row = first_row; row < end_row; row++) {
    const int start = row % parts * part_length, first = row / parts * axis_length + start;
    const int count = axis_length - start < part_length ? axis_length - start : part_length;
% if dense:
    __global const ${storage_type(dtype)} *from = source + first;
    ${accumulate(f"count / {width}", width)}
    <%
        lanes = f"(int{width})({', '.join(map(str, range(width)))})"
        tail = select(target, dtype, width, f"{lanes} < count % {width}",
                      load(target, dtype, width, "from"), identity(operation, dtype, width))
    %>
    const ${vector} tail = ${tail};
    const ${vector} total${width} = ${fold(operation, dtype, "total", "tail")};
    % for n in (n for n in (16, 8, 4) if n <= width):
    const ${value_type(dtype, n // 2)} total${n // 2} =
        ${fold(operation, dtype, f"total{n}.lo", f"total{n}.hi")};
    % endfor
    ## The last step also uses vectors, because C would promote narrow scalars to signed int.
    const ${value_type(dtype, 2)} both = ${fold(operation, dtype, "total2", "total2.s10")};
    ${store(target, result_dtype, 1, "result + row", "both.s0")};
% else:
    for (int column = 0; column < column_count; column += ${width}) {
        __global const ${storage_type(dtype)} *from =
            source + (first * columns + first_column + column);
        __global ${storage_type(result_dtype)} *to =
            result + (row * columns + first_column + column);
        ${accumulate("count", "columns")}
        ${store_first(target, result_dtype, width, "to", "total", "column_count - column")};
    }
% endif
}
</%def>
