## Reduces the middle axis of [outer, axis_length, columns] to [outer, parts, columns].
##   operation            sum, prod, max or min
##   dtype, result_dtype  they differ only where 16-bit floats are reduced through float32 parts
##   width                the elements in a vector
##   dense                there is one column, so vectors lie along the reduced axis
<%!
from armpy import DataType
from armpy_opencl.codegen.reductions import fold, identity
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, select, store, store_first

BLOCK = 16
%>

## Folds `steps` vectors, `stride` apart from `from`, into a new variable `total`. It works in
## blocks, which a processor overlaps, and a float sum carries each block's rounding error on.
## `read` replaces the text that loads the vector at `from`.
<%def name="accumulate(steps, stride, read=None)">
<%
    V, neutral = value_type(dtype, width), identity(operation, dtype, width)
    compensated = operation == "sum" and dtype.is_float
%>
    ${V} total = ${neutral}${", excess = total" if compensated else ""};
    for (int left = ${steps}; left > 0; left -= ${BLOCK}) {
        ${V} block = ${neutral};
        for (int i = left < ${BLOCK} ? left : ${BLOCK}; i > 0; i--, from += ${stride}) {
            const ${V} value = ${read or load(target, dtype, width, "from")};
            block = ${fold(operation, dtype, "block", "value")};
        }
        % if compensated:
        const ${V} addend = block - excess, sum = total + addend;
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
<% V = value_type(dtype, width) %>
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
    const ${V} tail = ${tail};
    const ${V} total${width} = ${fold(operation, dtype, "total", "tail")};
    % for n in (n for n in (16, 8, 4) if n <= width):
    const ${value_type(dtype, n // 2)} total${n // 2} = ${fold(operation, dtype, f"total{n}.lo", f"total{n}.hi")};
    % endfor
    ## Still as vectors, because C would widen narrow scalars to signed int.
    const ${value_type(dtype, 2)} both = ${fold(operation, dtype, "total2", "total2.s10")};
    ${store(target, result_dtype, 1, "result + row", "both.s0")};
% else:
    for (int column = 0; column < column_count; column += ${width}) {
        __global const ${storage_type(dtype)} *from = source + (first * columns + first_column + column);
        __global ${storage_type(result_dtype)} *to = result + (row * columns + first_column + column);
        ${accumulate("count", "columns")}
        ${store_first(target, result_dtype, width, "to", "total", "column_count - column")};
    }
% endif
}
</%def>
