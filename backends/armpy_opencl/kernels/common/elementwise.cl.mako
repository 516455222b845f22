## Computes y = code(x0, x1, ...) over broadcast tensors. Axis 0 is the innermost, and a row is
## one line along it.
##
## Template parameters
##   code         the ExpressionCode
##   rank         the number of axes
##   repeated     the positions of the inputs that are broadcast along a row
##   width        the elements in a vector
##   chunk        the elements in a task. If that is one vector, `width` must divide a row.
## Buffers
##   x<i>         each input that the expression reads
##   y            the result. It may be an input, since one task reads and then writes an element.
## Scalars, besides the expression's constants
##   total               the number of results
##   size<axis>          the length of each axis
##   x<i>_stride<axis>   an input's step along each axis but 0; it is 0 where the input is broadcast
##
## A task takes `chunk` consecutive results. It splits them at the ends of rows, where the last
## vector may be partial:
##
##     row 0   . . . . . . . . [width][wi]
##     row 1   [width][width][width][widt]
##     row 2   [width][wi] . . . . . . . .
<%!
from armpy_opencl.codegen.aligned_access import load_aligned, store_aligned
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="helpers()">
${code.definition(target, f"{prefix}apply", width)}
</%def>

## Finds the result `at` in the inputs: declares its `column` and the offset `row<i>` of its row
## in each input, and loads the inputs that are broadcast along the row as `same<i>`.
<%def name="locate()">
    int column = at, rest = 0${"".join(f", row{i} = 0" for i in code.input_types)};
% if rank > 1:
    rest = at / size0;
    column -= rest * size0;
% endif
% for axis in range(1, rank):
<% coordinate = "rest" if axis == rank - 1 else f"rest % size{axis}" %>\
    % for i in code.input_types:
    row${i} += ${coordinate} * x${i}_stride${axis};
    % endfor
    rest /= size${axis};
% endfor
% for i in sorted(repeated):
    const ${value_type(code.input_types[i])} same${i} =
        ${load(target, code.input_types[i], 1, f"x{i} + row{i}")};
% endfor
</%def>

## Computes one vector and stores at most `count` lanes. Without a count, it is whole and aligned.
<%def name="apply(count=None)">
<%
    operands = {
        i: f"({value_type(dtype, width)})(same{i})" if i in repeated
        else load(target, dtype, width, f"x{i} + row{i} + column") if count
        else load_aligned(dtype, width, f"x{i} + row{i} + column")
        for i, dtype in code.input_types.items()
    }
    result = code.call(f"{prefix}apply", operands, "at")
%>\
    const ${value_type(code.result_type, width)} result = ${result};
% if count:
    ${store_first(target, code.result_type, width, "y + at", "result", count)};
% else:
    ${store_aligned(code.result_type, width, "y + at", "result")};
% endif
</%def>

<%def name="body()">
    int at = task * ${chunk};
% if chunk == width:
    ${locate()}
    ${apply()}
% else:
    const int end = at + min(${chunk}, total - at);
    while (at < end) {
        ${locate()}
        const int row_end = at + min(size0 - column, end - at);
    % if target.uses_clang_extensions:
        #pragma clang loop vectorize(disable) unroll(disable)
    % endif
        for (int left = row_end - at; left > 0; left -= ${width}, column += ${width}) {
            at = row_end - left;
            ${apply("left")}
        }
        at = row_end;
    }
% endif
</%def>
