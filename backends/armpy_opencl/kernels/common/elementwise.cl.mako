## y = code(x0, x1, ...). Axis 0 is the innermost, and a row is one run along it.
##   code      the ExpressionCode
##   rank      the number of axes, each with a size and, past axis 0, a stride for each input
##   repeated  the inputs that are the same all along a row
##   width     the lanes of a vector; the last of a row may be stored in part
##   chunk     the elements of a task. If that is one vector, `width` divides a row.
## Each element is read before it is written and by one task alone, so y may be an input.
<%!
from armpy_opencl.codegen.aligned import load_aligned, store_aligned
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store_first
%>

<%def name="helpers()">
${code.definition(target, f"{prefix}apply", width)}
</%def>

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
    const ${value_type(code.input_types[i])} same${i} = ${load(target, code.input_types[i], 1, f"x{i} + row{i}")};
% endfor
</%def>

## Stores `count` lanes at most, or without it a whole aligned vector.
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
