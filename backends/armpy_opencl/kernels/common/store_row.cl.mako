## What kernels that move elements share.
<%! from armpy_opencl.codegen.vectors import store, store_first %>

## Writes a tile's row at `to`. The text `value` gives the vector at `column`.
<%def name="store(dtype, width, value)">
    int column = 0;
    for (; column <= column_count - ${width}; column += ${width})
        ${store(target, dtype, width, "to + column", value)};
    if (column < column_count)
        ${store_first(target, dtype, width, "to + column", value, "column_count - column")};
</%def>
