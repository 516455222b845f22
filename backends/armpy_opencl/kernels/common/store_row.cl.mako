## Stores one row of a tile from matrix_tile.cl.mako, in whole vectors. A partial store is slow on
## most targets, so the last vector moves back and writes some elements a second time:
##
##     to -> [width][width]
##                      [width]
##           <- column_count ->
<%! from armpy_opencl.codegen.vectors import store, store_first %>

## `value` is C text for the vector at `column`. The caller declares the pointer `to`.
<%def name="store(dtype, width, value)">
    int column = 0;
    if (column_count < ${width}) {
        ${store_first(target, dtype, width, "to", value, "column_count")};
    } else {
        for (; column < column_count - ${width}; column += ${width})
            ${store(target, dtype, width, "to + column", value)};
        column = column_count - ${width};
        ${store(target, dtype, width, "to + column", value)};
    }
</%def>
