## Transposes a stack of matrices through local memory. The source is contiguous down the rows, and
## the result across the columns.
##
## Template parameters
##   dtype        an unsigned integer type of the elements' size
##   stack_axes   how many axes number the matrices
##   edge         the rows and the columns of a tile
## Buffers
##   source, result
## Scalars
##   Those of copy.cl.mako, without `side`.
##
## A task is a work-group, which moves one square tile. Neighbouring work-items (0, 1, 2) touch
## neighbouring elements both when they read and when they write:
##
##     reading         writing
##     0 3 6           0 1 2
##     1 4 7           3 4 5
##     2 5 8           6 7 8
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
            source[source_start + (first_column + across) * source_column_stride
                   + first_row + down];
}
barrier(CLK_LOCAL_MEM_FENCE);
for (int i = lane; i < ${edge * edge}; i += ${group}) {
    const int down = i / ${edge}, across = i % ${edge};
    if (first_row + down < end_row && across < column_count)
        result[result_start + (first_row + down) * result_row_stride + first_column + across] =
            tile[across][down];
}
</%def>
