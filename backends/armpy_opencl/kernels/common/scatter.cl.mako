## Copies a matrix, and then applies updates to the rows that the indices name, in order.
## A negative index counts from the end, and an index out of range sets the fault flag.
##
## Template parameters
##   dtype            the elements' type
##   operation        "sum", "prod", "max" or "min" to combine with an update; None to replace
## Buffers
##   source, result   [rows][columns]
##   indices          [count]
##   updates          [count][columns]
## Scalars, besides those of matrix_tile.cl.mako
##   count            the number of updates
##
## A task reads every index but writes only its own tile, so repeated indices cannot race:
##
##     result          indices
##     +--------+
##     | task 0 |  <-  0, 1, 0
##     +--------+
##     | task 1 |  <-  3
##     +--------+
<%!
from armpy_opencl.codegen.reductions import fold, operand_type
from armpy_opencl.codegen.types import value_type
%>

<%def name="body()">
<% element = value_type(dtype) %>
<%include file="matrix_tile.cl.mako"/>
for (int row = first_row; row < end_row; row++) {
    const int start = row * columns + first_column;
    for (int column = 0; column < column_count; column++)
        result[start + column] = source[start + column];
}
for (int update = 0; update < count; update++) {
    const int given = indices[update], row = given < 0 ? given + rows : given;
    if (row < 0 || row >= rows)
        *fault = 1;
    if (row < first_row || row >= end_row)
        continue;
    __global const ${element} *from = updates + (update * columns + first_column);
    __global ${element} *to = result + (row * columns + first_column);
    for (int column = 0; column < column_count; column++) {
        const ${operand_type(dtype)} value = from[column];
        to[column] = ${fold(operation, dtype, "to[column]", "value") if operation else "value"};
    }
}
</%def>
