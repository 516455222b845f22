## A task copies its tile of the source, then applies in order the updates that fall in the tile.
##   dtype      the elements' type
##   operation  the fold that combines an element with an update, or None to replace it
<%!
from armpy_opencl.codegen.reductions import fold, operand_type
from armpy_opencl.codegen.types import value_type
%>

<%def name="body()">
<% T = value_type(dtype) %>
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
    __global const ${T} *from = updates + (update * columns + first_column);
    __global ${T} *to = result + (row * columns + first_column);
    for (int column = 0; column < column_count; column++) {
        const ${operand_type(dtype)} value = from[column];
        to[column] = ${fold(operation, dtype, "to[column]", "value") if operation else "value"};
    }
}
</%def>
