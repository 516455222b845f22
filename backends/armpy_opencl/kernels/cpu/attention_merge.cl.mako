## Finishes attention whose keys were shared out in parts. A task joins the parts of one tile, as
## if each were one more block of the softmax.
##
## attention_rules.cl.mako and attention_softmax.cl.mako explain the arguments.
##
## Template parameters    dtype, value_size, value_room
## Buffers                partials, result
## Scalars                tiles, tile_rows, parts, key_heads, group_heads, queries, hidden_result,
##                        nan_result, and the result's steps
<%namespace name="softmax" file="attention_softmax.cl.mako"/>
<%!
from armpy import DataType
from armpy_opencl.codegen.vectors import load
%>

<%def name="helpers()">
${softmax.exp_function()}
</%def>

<%def name="body()">
<% lanes, vector = target.lanes, f"float{target.lanes}" %>
const int first_part = task * parts;
${softmax.locate_tile("first_part")}
<%softmax:for_each_row count="rows">
    ${vector} top = -INFINITY, total = 0.0f, sums[${value_room // lanes}];
    for (int v = 0; v < ${value_room // lanes}; v++) sums[v] = 0.0f;
    for (int each = first_part; each < first_part + parts; each++) {
        const ${vector} own_top = ${softmax.partial_row("each", "row")}[${value_room}];
        top = own_top > top ? own_top : top;
    }
    for (int each = first_part; each < first_part + parts; each++) {
        __global const float *own = ${softmax.partial_row("each", "row")};
        const ${vector} kept = ${prefix}exp(own[${value_room}] - ${softmax.shift_for("top")});
        total += kept * own[${value_room + 1}];
        for (int v = 0; v < ${value_room // lanes}; v++)
            sums[v] += kept * ${load(target, DataType.FLOAT32, lanes, f"own + v * {lanes}")};
    }
    for (int at = 0; at < ${value_size}; at += ${lanes}) {
        ${softmax.finish(f"sums[at / {lanes}] / total")}
    }
</%softmax:for_each_row>
</%def>
