## Transposes a square tile through local memory, so that neighbouring work-items read neighbours
## and write neighbours. The source is dense down the rows and the result across the columns.
##   dtype, stack_axes  as in copy.cl.mako
##   edge               the tile's rows and columns
<%! from armpy_opencl.codegen.types import value_type %>
<%namespace name="copy" file="copy.cl.mako"/>

<%def name="body()">
## The spare column spreads a column's elements over the memory's banks.
__local ${value_type(dtype)} tile[${edge}][${edge + 1}];
<%include file="matrix_tile.cl.mako"/>
${copy.find_matrix()}
for (int i = lane; i < ${edge * edge}; i += ${group}) {
    const int down = i % ${edge}, across = i / ${edge};
    if (first_row + down < end_row && across < column_count)
        tile[across][down] =
            source[source_start + (first_column + across) * source_column_stride + first_row + down];
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int i = lane; i < ${edge * edge}; i += ${group}) {
    const int down = i / ${edge}, across = i % ${edge};
    if (first_row + down < end_row && across < column_count)
        result[result_start + (first_row + down) * result_row_stride + first_column + across] =
            tile[across][down];
}
</%def>
