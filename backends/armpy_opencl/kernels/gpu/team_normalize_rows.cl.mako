## Normalises each row of [rows, row_length] with a team. The parameters are those of
## normalize_rows.cl.mako, but `width` divides the row's length.
<%!
from armpy import DataType
from armpy_opencl.codegen.aligned import load_aligned, store_aligned
from armpy_opencl.codegen.types import storage_type, vector_of

FLOAT = DataType.FLOAT32
# Vectors are folded in blocks of this many, to keep a long row's rounding error small.
BLOCK = 64
SUM, MAX = "{0} + {1}".format, "{0} > {1} ? {0} : {1}".format
%>
<%namespace name="teams" file="teams.cl.mako"/>

<%def name="helpers()">
% if exp:
${exp.definition(target, f"{prefix}exp", width)}
% endif
</%def>

## Declares `v`, the vector at `at`. A softmax scales it, in a statement of its own so that the
## maximum minus itself is exactly 0.
<%def name="read()">
    #pragma OPENCL FP_CONTRACT OFF
    const ${vector_of("float", width)} v = ${load_aligned(source_type, width, "x + at")}${" * sharpness" if exp else ""};
</%def>

## Folds each of `terms`, expressions in `v`, over the row, into a new float named by its key.
<%def name="sweep(terms, fold=SUM, neutral='0.0f')">
<% V = vector_of("float", width) %>
% for name in terms:
${V} ${name}_lanes = (${V})(${neutral});
% endfor
for (int at = first; at < end;) {
    % for name in terms:
    ${V} ${name}_block = (${V})(${neutral});
    % endfor
    for (int i = 0; i < ${BLOCK} && at < end; i++, at += stride) {
        ${read()}
        % for name, term in terms.items():
        const ${V} ${name}_term = ${term};
        ${name}_block = ${fold(f"{name}_term", f"{name}_block")};
        % endfor
    }
    % for name in terms:
    ${name}_lanes = ${fold(f"{name}_block", f"{name}_lanes")};
    % endfor
}
% for name in terms:
${teams.fold_lanes("float", name, f"{name}_lanes", width, fold)}
${teams.combine(name, fold)}
% endfor
</%def>

<%def name="body()">
<%
    zero, one = (f"({vector_of('float', width)})({n}.0f)" for n in (0, 1))
    power = exp and exp.call(f"{prefix}exp", ["v - top"])
%>
__local float shared[${group}];
${teams.locate(adjacent=True)}
const int first = member * ${width}, stride = team * ${width}, end = item < rows ? row_length : 0;
__global const ${storage_type(source_type)} *x = source + min(item, rows - 1) * row_length;
__global ${storage_type(result_type)} *y = result + min(item, rows - 1) * row_length;
% if exp:
${sweep({"top": "v"}, MAX, "-INFINITY")}
% endif
% if form == "softmax":
${sweep({"total": power})}
const float scale = 1.0f / total;
<% value = f"{power} * scale" %>
% elif form == "log_softmax":
## The maximum's own 1 stays out of the sum, where it would swallow the small terms.
${sweep({"total": f"v - top == 0.0f ? {zero} : {power}", "ties": f"v - top == 0.0f ? {one} : {zero}"})}
const float logarithm = log1p(total + (ties - 1.0f));
<% value = "(v - top) - logarithm" %>
% else:
% if form == "rms":
const float mean = 0.0f;
% else:
${sweep({"total": "v"})}
const float mean = total / row_length;
% endif
${sweep({"squares": "(v - mean) * (v - mean)"})}
const float scale = 1.0f / sqrt(squares / row_length + eps);
<%
    value = "(v - mean) * scale"
    for sign, name in (("*", "gamma"), ("+", "beta"))[:factors]:
        value += f" {sign} {load_aligned(FLOAT, width, f'{name} + at')}"
%>
% endif
for (int at = first; at < end; at += stride) {
    ${read()}
    ${store_aligned(result_type, width, "y + at", value)};
}
</%def>
