## Computes a softmax, or finds the best element, in each of many short rows, such as the classes
## of a pixel. A row would not fill a vector, so each lane takes a row of its own.
##
## Template parameters
##   form                       "softmax", or "max" or "min" for the index of such an element
##   source_type, result_type   how the rows and the results are stored
##   width                      the lanes in a vector
##   exp, longest               for a softmax: the exponential's ExpressionCode, and the longest row
##   select_last                for an index: whether the last of equal elements wins
## Buffers
##   source                     [columns][row_length]
##   result                     the same for a softmax, and otherwise [columns]
## Scalars, besides those of matrix_tile.cl.mako, whose matrix is one line with a column for each row
##   row_length
##   sharpness                  what a softmax multiplies its input by, and the constants of `exp`
##
##     source   a a a b b b c c c d d d        vectors   [a b c d]  at = 0
##              <step>                                   [a b c d]  at = 1
##                                                       [a b c d]  at = 2
<%!
from armpy import DataType
from armpy_opencl.codegen.types import storage_type, value_type, vector_of
from armpy_opencl.codegen.vectors import convert, decode, encode, select, store_first

INT = DataType.INT32
%>

<%def name="helpers()">
% if exp:
${exp.definition(target, f"{prefix}exp", width)}
% endif
</%def>

## The element `at` of each lane's row.
<%def name="element(at)">\
<% lanes = ", ".join(f"from[{at} + {lane} * step]" for lane in range(width)) %>\
${decode(source_type, width, f"({vector_of(storage_type(source_type), width)})({lanes})")}\
</%def>

<%def name="softmax()">
<% vector = f"float{width}" %>
    ${vector} values[${longest}], top = (${vector})(-INFINITY), total = (${vector})(0.0f);
    for (int at = 0; at < row_length; at++) {
        values[at] = ${element("at")} * sharpness;
        top = values[at] > top ? values[at] : top;
    }
    for (int at = 0; at < row_length; at++) {
        values[at] = ${exp.call(f"{prefix}exp", ["values[at] - top"])};
        total += values[at];
    }
    const ${vector} scale = 1.0f / total;
    __global ${storage_type(result_type)} *to = result + row * row_length;
    for (int at = 0; at < row_length; at++) {
        const ${storage_type(result_type)}${width} shares =
            ${encode(result_type, width, "values[at] * scale")};
    % for lane in range(width):
        to[at + ${lane} * step] = shares.s${f"{lane:x}"};
    % endfor
    }
</%def>

## A NaN beats every number.
<%def name="index_of_best()">
<%
    vector, indices = value_type(source_type, width), value_type(INT, width)
    beats = ">" if form == "max" else "<"
    wins = f"value {beats}{'=' * select_last} best"
    if source_type.is_float:
        wins = f"({wins}) | (value != value)" if select_last else f"!(best {beats}= value) & (best == best)"
%>
    ${vector} best = ${element(0)};
    ${indices} index = 0;
    for (int at = 1; at < row_length; at++) {
        const ${vector} value = ${element("at")};
        index = ${select(target, INT, width, wins, f"({indices})(at)", "index")};
        best = (${wins}) ? value : best;
    }
    ${store_first(target, result_type, width, "result + row",
                  convert(target, INT, result_type, width, "index"), "count")};
</%def>

<%def name="body()">
<%include file="matrix_tile.cl.mako"/>
for (int left = column_count, count; left > 0; left -= count) {
    ## The rows that do not fill a last vector go one by one, each in all of the lanes.
    count = left >= ${width} ? ${width} : 1;
    const index_t row = first_column + column_count - left, step = count > 1 ? row_length : 0;
    __global const ${storage_type(source_type)} *from = source + row * row_length;
    ${softmax() if exp else index_of_best()}
}
</%def>
