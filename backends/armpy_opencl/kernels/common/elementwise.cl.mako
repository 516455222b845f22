## Computes y = code(x0, x1, ...) over broadcast tensors. Axis 0 is the innermost, and a row is
## one line along it.
##
## Template parameters
##   code         the ExpressionCode
##   rank         the number of axes
##   repeated     the positions of the inputs that are broadcast along a row
##   cycled       those that are one row, if that is shorter than a vector. Each other input is
##                then a single element or as large as the result.
##   spills       whether a row's last vector may be stored whole, for the next row to overwrite
##   width        the elements in a vector
##   chunk        the elements in a task. If that is one vector, `width` must divide a row.
## Buffers
##   x<i>         each input that the expression reads
##   y            the result. Unless `spills`, it may be an input.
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
##
## With `cycled` inputs the vectors run across the rows, and read copies of those that go round:
##
##     x0      [ r g b r ][ g b r g ][ b r g b ]
##     cycle1    R G B R G B R          read from column 0, then 1, then 2
<%!
from armpy_opencl.codegen.aligned_access import load_aligned, store_aligned
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, store, store_first
%>

<%def name="helpers()">
${code.definition(target, f"{prefix}apply", width)}
</%def>

## Finds the result `at` in the inputs: declares its `column`, its row's `place` along axis 1, and
## the start `row<i>` of its row in each input.
<%def name="locate()">
    int column = at, rest = 0;
% for i, dtype in code.input_types.items():
    __global const ${storage_type(dtype)} *row${i} = x${i};
% endfor
% if rank > 1:
    rest = at / size0;
    column -= rest * size0;
    const int place = rest${" % size1" if rank > 2 else ""};
% endif
% for axis in range(1, rank):
<% coordinate = "rest" if axis == rank - 1 else f"rest % size{axis}" %>\
    % for i in code.input_types:
    row${i} += ${coordinate} * x${i}_stride${axis};
    % endfor
    rest /= size${axis};
% endfor
</%def>

## Computes the vector `result`. `read(i, dtype)` gives the text of an input that varies in a row.
<%def name="compute(read)">
<%
    operands = {
        i: f"same{i}" if i in repeated else read(i, dtype) for i, dtype in code.input_types.items()
    }
%>\
    const ${value_type(code.result_type, width)} result =
        ${code.call(f"{prefix}apply", operands, "at")};
</%def>

<%def name="load_repeated()">
% for i in sorted(repeated):
<% dtype = code.input_types[i] %>\
    const ${value_type(dtype, width)} same${i} =
        (${value_type(dtype, width)})(${load(target, dtype, 1, f"row{i}")});
% endfor
</%def>

<%def name="store_result(count)">
    if (${count} >= ${width})
        ${store(target, code.result_type, width, "y + at", "result")};
    else
        ${store_first(target, code.result_type, width, "y + at", "result", count)};
</%def>

<%def name="keep_loop()">
% if target.uses_clang_extensions:
    #pragma clang loop vectorize(disable) unroll(disable)
% endif
</%def>

<%def name="one_vector()">
    ${locate()}
    ${load_repeated()}
    ${compute(lambda i, dtype: load_aligned(dtype, width, f"row{i} + column"))}
    ${store_aligned(code.result_type, width, "y + at", "result")};
</%def>

## Dividing takes longer than a short row does, so rows follow one another until axis 1 ends.
<%def name="row_by_row()">
    while (at < end) {
        ${locate()}
        const int stop = ${"min(at - column + (size1 - place) * size0, end)" if rank > 2 else "end"};
        for (; at < stop; column = 0) {
            ${load_repeated()}
            const int row_end = at + min(size0 - column, stop - at);
            ${keep_loop()}
            for (int left = row_end - at; left > 0; left -= ${width}, column += ${width}) {
                at = row_end - left;
                ${compute(lambda i, dtype: load(target, dtype, width, f"row{i} + column"))}
                ${store_result("end - at" if spills else "left")}
            }
            at = row_end;
% for i in code.input_types if rank > 1 else ():
            row${i} += x${i}_stride1;
% endfor
        }
    }
</%def>

<%def name="across_rows()">
<%
    def read(i, dtype):
        return load(target, dtype, width, f"cycle{i} + column" if i in cycled else f"x{i} + at")
%>\
    ${locate()}
    ${load_repeated()}
% for i in sorted(cycled):
<% dtype = code.input_types[i] %>\
    ${storage_type(dtype)} cycle${i}[${3 * width}];
    for (int start = 0; start < size0 + ${width}; start += size0)
        ${store(target, dtype, width, f"cycle{i} + start", load(target, dtype, width, f"x{i}"))};
% endfor
    const int advance = ${width} % size0;
    ${keep_loop()}
    for (int left = end - at; left > 0; left -= ${width}) {
        at = end - left;
        ${compute(read)}
        ${store_result("left")}
        column += column + advance < size0 ? advance : advance - size0;
    }
</%def>

<%def name="body()">
    int at = task * ${chunk};
% if chunk == width:
    ${one_vector()}
% else:
    const int end = at + min(${chunk}, total - at);
    ${across_rows() if cycled else row_by_row()}
% endif
</%def>
