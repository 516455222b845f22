## Computes a softmax or a layer normalisation of each row, in float32. A row is swept up to three
## times, while it is in the cache.
##
## Template parameters
##   form                       "softmax", "log_softmax", or a normalisation: "standard" or "rms"
##   exp                        the ExpressionCode of the exponential; None for a normalisation
##   factors                    0, 1 with gamma, or 2 with gamma and beta
##   source_type, result_type   how the rows are stored
##   width                      the elements in a vector
## Buffers
##   source, result             [rows][row_length]
##   gamma, beta                [row_length]
## Scalars, besides the constants of `exp`
##   rows, row_length
##   task_rows                  the rows in a task
##   sharpness                  what a softmax multiplies its input by
##   eps                        what a normalisation adds to the variance
##
## A row's last vector may reach past its end. Those lanes are masked:
##
##     <------ full ------->
##     [width][width][width][wi...]
##     <------ row_length ---->
<%!
from armpy import DataType
from armpy_opencl.codegen import vectors
from armpy_opencl.codegen.types import storage_type

FLOAT = DataType.FLOAT32
# Vectors are summed in blocks of this many, to keep a long row's rounding error small.
BLOCK = 64
# The rows of a normalisation that are in progress at once.
TOGETHER = 8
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

## Runs the caller's body on each vector `v` of the row at `pointer`. The body gets two functions:
## `masked(value, outside)` replaces the lanes past the row's end, and `put(value)` stores a result.
## If `summed` names a new float, it receives the total of what the body adds to `part`.
<%def name="sweep(pointer, summed=None)">
<%
vector, dtype = f"float{width}", source_type if pointer == "x" else result_type
read = vectors.load(target, dtype, width, f"{pointer} + at")
lanes = [
    vectors.decode(dtype, 1, f"{pointer}[min(at + {i}, row_length - 1)]") for i in range(width)
]
clamped = f"({vector})({', '.join(lanes)})"
%>\
% if summed:
float ${summed};
% endif
{
    ${vector} whole = (${vector})(0.0f), part = whole;
    int at = 0;
    while (at < full) {
        const int stop = at + min(${BLOCK * width}, full - at);
        for (; at < stop; at += ${width}) {
            ${vector} v = ${read};
            ${caller.body(
                masked=lambda value, outside: value,
                put=lambda value: vectors.store(target, result_type, width, "y + at", value))}
        }
        whole += part;
        part = (${vector})(0.0f);
    }
    if (at < row_length) {
        ## Another task may be writing the next row. In standard OpenCL C even an unused read of it
        ## is a data race, so there the lanes are read one by one.
        ${vector} v = ${read if target.uses_clang_extensions else clamped};
        ${caller.body(
            masked=lambda value, outside: f"(inside ? {value} : ({vector})({outside}))",
            put=lambda value: vectors.store_first(
                target, result_type, width, "y + at", value, "row_length - at"))}
    }
% if summed:
    ${summed} = ${prefix}sum_of_lanes(whole + part);
% endif
}
</%def>

<%def name="softmax()">
<% vector = f"float{width}" %>
${vector} tops = (${vector})(-INFINITY), ties = (${vector})(0.0f);
<%call expr="sweep('x')" args="masked, put">
    v = ${masked("v * sharpness", "-INFINITY")};
    tops = v > tops ? v : tops;
</%call>
const float top = ${prefix}max_of_lanes(tops);
<%call expr="sweep('x', 'total')" args="masked, put">
    v *= sharpness;
    v = ${masked("v - top", "-INFINITY")};
    const ${vector} power = ${exp.call(f"{prefix}exp", ["v"])};
    % if form == "softmax":
    part += power;
    ${put("power")};
    % else:
    ## The largest element's term is exactly 1. It is counted apart, in `ties`, because adding it to
    ## the sum would round the small terms away.
    part += v == 0.0f ? (${vector})(0.0f) : power;
    ties += v == 0.0f ? power : (${vector})(0.0f);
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

## Runs the caller's body on the rows from `first` and before `end`, with their pointers `x` and `y`.
<%def name="for_each_row(first, end)">
for (int row = ${first}; row < ${end}; row++) {
    __global const ${storage_type(source_type)} *x = source + row * row_length;
    __global ${storage_type(result_type)} *y = result + row * row_length;
    ${caller.body()}
}
</%def>

## A sweep has to wait for the row's previous one to be summed. So several rows take each sweep in
## turn, and the processor overlaps them.
<%def name="layer_normalization()">
for (int first = first_row, end; first < end_row; first = end) {
    end = first + min(${TOGETHER}, end_row - first);
    float means[${TOGETHER}] = {0.0f}, scales[${TOGETHER}];
% if form == "standard":
    <%call expr="for_each_row('first', 'end')">
        <%call expr="sweep('x', 'total')" args="masked, put">
            part += ${masked("v", "0.0f")};
        </%call>
        means[row - first] = total / row_length;
    </%call>
% endif
    <%call expr="for_each_row('first', 'end')">
        const float mean = means[row - first];
        <%call expr="sweep('x', 'squares')" args="masked, put">
            ${target.prefetch_tile("y + at", width * result_type.itemsize)}
            v = ${masked("v - mean", "0.0f")};
            part += v * v;
        </%call>
        scales[row - first] = 1.0f / sqrt(squares / row_length + eps);
    </%call>
    <%call expr="for_each_row('first', 'end')">
        const float mean = means[row - first], scale = scales[row - first];
        <%call expr="sweep('x')" args="masked, put">
            v = (v - mean) * scale
            % for sign, name in (("*", "gamma"), ("+", "beta"))[:factors]:
                ${sign} ${vectors.load(target, FLOAT, width, f"{name} + at")}
            % endfor
            ;
            ${put("v")};
        </%call>
    </%call>
}
</%def>

<%def name="body()">
const int first_row = task * task_rows, end_row = first_row + min(task_rows, rows - first_row);
const int full = row_length - row_length % ${width};
const int${width} inside = (int${width})(${", ".join(map(str, range(width)))}) < row_length - full;
% if exp:
<%call expr="for_each_row('first_row', 'end_row')">${softmax()}</%call>
% else:
${layer_normalization()}
% endif
</%def>
