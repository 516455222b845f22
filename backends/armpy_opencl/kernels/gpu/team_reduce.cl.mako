## Reduces the middle axis of [outer, axis_length, columns] to [outer, parts, columns], with a team
## for each of the `items` results. The parameters are those of reduce.cl.mako, but vectors are
## whole and aligned: `width` divides the columns or, if dense, the axis and its parts.
<%!
import functools

from armpy_opencl.codegen.aligned import load_aligned, store_aligned
from armpy_opencl.codegen.reductions import fold
from armpy_opencl.codegen.types import storage_type, value_type
%>
<%namespace name="teams" file="teams.cl.mako"/>
<%namespace name="serial" file="reduce.cl.mako"/>

<%def name="body()">
<%
    along, across = (width, 1) if dense else (1, width)
    combined = functools.partial(fold, operation, dtype)
%>
__local ${value_type(dtype, across)} shared[${group}];
${teams.locate(adjacent=dense)}
const int place = min(item, items - 1) * ${across}, row = place / columns;
const int start = row % parts * part_length;
const int reads = min(axis_length - start, part_length) / ${along};
const int own_reads = item < items ? (reads - member + team - 1) / team : 0;
__global const ${storage_type(dtype)} *from = source
    + ((row / parts * axis_length + start + member * ${along}) * columns + place % columns);
${serial.accumulate("own_reads", f"team * {along} * columns", load_aligned(dtype, width, "from"))}
% if dense:
${teams.fold_lanes(value_type(dtype), "folded", "total", width, combined)}
% else:
${value_type(dtype, width)} folded = total;
% endif
${teams.combine("folded", combined)}
if (member == 0 && item < items)
    ${store_aligned(result_dtype, across, "result + place", "folded")};
</%def>
