## The source is a stack of tables of `size` rows. Each gives `picks` rows of the result, and
## `tables_per_batch` tables in a row share their indices.
##   dtype, width  the unsigned type of an element's size, and the elements in a vector
##   given_type    a C type that holds any index and `size`
<%!
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load
%>
<%namespace name="output_row" file="store_row.cl.mako"/>

<%def name="body()">
<% T = value_type(dtype) %>
<%include file="matrix_tile.cl.mako"/>
int row = first_row, pick = first_row % picks;
for (int table = first_row / picks; row < end_row; table++, pick = 0) {
    const int first_index = table / tables_per_batch * picks;
    for (; pick < picks && row < end_row; pick++, row++) {
        const ${given_type} given = indices[first_index + pick];
        int index = 0;
        if (given >= size${" || given < -size" if given_type[0] != "u" else ""})
            *fault = 1;
        else
            index = (int)given < 0 ? (int)given + size : (int)given;
        __global const ${T} *from = source + ((table * size + index) * columns + first_column);
        __global ${T} *to = result + (row * columns + first_column);
        % if width == 1:
        *to = *from;
        % else:
        ${output_row.store(dtype, width, load(target, dtype, width, "from + column"))}
        % endif
    }
}
</%def>
