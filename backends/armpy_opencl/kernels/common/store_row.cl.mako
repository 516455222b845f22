## Stores one row of a tile from matrix_tile.cl.mako, in whole vectors and then a partial one:
##
##     to -> [width][width][wi]
##           <- column_count ->
<%! from armpy_opencl.codegen.vectors import store, store_first %>

## `value` is C text for the vector at `column`. The caller declares the pointer `to`.
<%def name="store(dtype, width, value)">
    int column = 0;
    for (; column <= column_count - ${width}; column += ${width})
        ${store(target, dtype, width, "to + column", value)};
    if (column < column_count)
        ${store_first(target, dtype, width, "to + column", value, "column_count - column")};
</%def>
