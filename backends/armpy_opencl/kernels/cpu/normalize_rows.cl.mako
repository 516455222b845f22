## Normalises each row of [rows, row_length] in float32, in up to three sweeps.
##   source_type, result_type  how the rows x and y are stored
##   form     softmax, log_softmax, or a layer normalisation: standard or rms
##   exp      the ExpressionCode of the exponential, for the first two
##   factors  0, 1 with gamma, or 2 with gamma and beta
##   width    the elements in a vector. A row's last vector reads past it; those lanes are masked.
<%!
from armpy import DataType
from armpy_opencl.codegen import vectors
from armpy_opencl.codegen.types import storage_type

FLOAT = DataType.FLOAT32
# Vectors are summed in blocks of this many, to keep a long row's rounding error small.
BLOCK = 64
%>

<%def name="helpers()">
% if exp:
${exp.definition(target, f"{prefix}exp", width)}
% endif
% for name, combine in (("sum", "{0} + {1}"), ("max", "{0} > {1} ? {0} : {1}")):
${target.function()} float ${prefix}${name}_of_lanes(float${width} v${width}) {
    % for n in (n for n in (16, 8, 4, 2) if n <= width):
    const float${n // 2 if n > 2 else ""} v${n // 2} = ${combine.format(f"v{n}.lo", f"v{n}.hi")};
    % endfor
    return v1;
}
% endfor
</%def>

## Runs the caller's body on each vector `v` of the row at `pointer`. It gets `masked`, which
## replaces a value's lanes outside the row, and `put`, which stores a result. If `summed`, what
## it adds to `part` ends in the float of that name.
<%def name="sweep(pointer, summed=None)">
<%
V, dtype = f"float{width}", source_type if pointer == "x" else result_type
read = vectors.load(target, dtype, width, f"{pointer} + at")
lanes = [vectors.decode(dtype, 1, f"{pointer}[min(at + {i}, row_length - 1)]") for i in range(width)]
clamped = f"({V})({', '.join(lanes)})"
%>\
% if summed:
float ${summed};
% endif
{
    ${V} whole = (${V})(0.0f), part = whole;
    int at = 0;
    while (at < full) {
        const int stop = at + min(${BLOCK * width}, full - at);
        for (; at < stop; at += ${width}) {
            ${V} v = ${read};
            ${caller.body(
                masked=lambda value, outside: value,
                put=lambda value: vectors.store(target, result_type, width, "y + at", value))}
        }
        whole += part;
        part = (${V})(0.0f);
    }
    if (at < row_length) {
        ## Another task may be writing the next row, and OpenCL C calls even an unused read a race.
        ${V} v = ${read if target.uses_clang_extensions else clamped};
        ${caller.body(
            masked=lambda value, outside: f"(inside ? {value} : ({V})({outside}))",
            put=lambda value: vectors.store_first(target, result_type, width, "y + at", value, "row_length - at"))}
    }
% if summed:
    ${summed} = ${prefix}sum_of_lanes(whole + part);
% endif
}
</%def>

<%def name="softmax()">
<% V = f"float{width}" %>
${V} tops = (${V})(-INFINITY), ties = (${V})(0.0f);
<%call expr="sweep('x')" args="masked, put">
    v = ${masked("v * sharpness", "-INFINITY")};
    tops = v > tops ? v : tops;
</%call>
const float top = ${prefix}max_of_lanes(tops);
<%call expr="sweep('x', 'total')" args="masked, put">
    v *= sharpness;
    v = ${masked("v - top", "-INFINITY")};
    const ${V} power = ${exp.call(f"{prefix}exp", ["v"])};
    % if form == "softmax":
    part += power;
    ${put("power")};
    % else:
    ## The maximum's own 1 stays out of the sum, where it would swallow the small terms.
    part += v == 0.0f ? (${V})(0.0f) : power;
    ties += v == 0.0f ? power : (${V})(0.0f);
    ${put("v")};
    % endif
</%call>
% if form == "softmax":
const float adjustment = 1.0f / total;
% else:
const float adjustment = log1p(total + (${prefix}sum_of_lanes(ties) - 1.0f));
% endif
<%call expr="sweep('y')" args="masked, put">
    v ${"*" if form == "softmax" else "-"}= adjustment;
    ${put("v")};
</%call>
</%def>

<%def name="layer_normalization()">
% if form == "rms":
const float mean = 0.0f;
% else:
<%call expr="sweep('x', 'total')" args="masked, put">
    part += ${masked("v", "0.0f")};
</%call>
const float mean = total / row_length;
% endif
<%call expr="sweep('x', 'squares')" args="masked, put">
    v = ${masked("v - mean", "0.0f")};
    part += v * v;
</%call>
const float scale = 1.0f / sqrt(squares / row_length + eps);
<%call expr="sweep('x')" args="masked, put">
    v = (v - mean) * scale
    % for sign, name in (("*", "gamma"), ("+", "beta"))[:factors]:
        ${sign} ${vectors.load(target, FLOAT, width, f"{name} + at")}
    % endfor
    ;
    ${put("v")};
</%call>
</%def>

<%def name="body()">
const int first_row = task * task_rows, end_row = first_row + min(task_rows, rows - first_row);
const int full = row_length - row_length % ${width};
const int${width} inside = (int${width})(${", ".join(map(str, range(width)))}) < row_length - full;
for (int row = first_row; row < end_row; row++) {
    __global const ${storage_type(source_type)} *x = source + row * row_length;
    __global ${storage_type(result_type)} *y = result + row * row_length;
    ${softmax() if exp else layer_normalization()}
}
</%def>
