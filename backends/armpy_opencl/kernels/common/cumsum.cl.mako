## A task walks the `size` steps of `width` neighbouring lines, whose elements are `inner` apart.
##   dtype, operation  the elements' type, and "sum" or "prod"
<%!
from armpy_opencl.codegen.reductions import fold, identity, operand_type
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="body()">
<% V = value_type(dtype, width) %>
const int across = (inner - 1) / ${width} + 1, column = task % across * ${width};
const int start = task / across * size * inner + column;
${V} total = ${identity(operation, dtype, width)};
for (int walked = 0; walked < size; walked++) {
    const int at = start + (reverse ? size - 1 - walked : walked) * inner;
    const ${operand_type(dtype, width)} value = ${load(target, dtype, width, "source + at")};
    ${V} written = total;
    total = ${fold(operation, dtype, "total", "value")};
    if (!exclusive)
        written = total;
    ${store_first(target, dtype, width, "result + at", "written", "inner - column")};
}
</%def>
