## Computes running sums or products along the middle axis of [outer][size][inner].
##
## Template parameters
##   dtype        the elements' type
##   operation    "sum" or "prod"
##   width        the elements in a vector
## Buffers
##   source, result
## Scalars
##   size, inner  the lengths of the middle and the last axis
##   exclusive    1 if a result leaves out its own element
##   reverse      1 to walk from the end of the axis
##
## A task walks the whole axis for one vector of neighbouring lines:
##
##           <------- inner ------->
##           +-------+-------+-----+
##           |       | | | | |     |
##      size |       | v v v |     |
##           +-------+-------+-----+
##                    <width>
<%!
from armpy_opencl.codegen.reductions import fold, identity, operand_type
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="body()">
<% vector = value_type(dtype, width) %>
const int across = (inner - 1) / ${width} + 1, column = task % across * ${width};
const int start = task / across * size * inner + column;
${vector} total = ${identity(operation, dtype, width)};
for (int walked = 0; walked < size; walked++) {
    const int at = start + (reverse ? size - 1 - walked : walked) * inner;
    const ${operand_type(dtype, width)} value = ${load(target, dtype, width, "source + at")};
    ${vector} written = total;
    total = ${fold(operation, dtype, "total", "value")};
    if (!exclusive)
        written = total;
    ${store_first(target, dtype, width, "result + at", "written", "inner - column")};
}
</%def>
