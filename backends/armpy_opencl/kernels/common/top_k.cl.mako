## A task ranks one line of `size` elements, `inner` apart. Its part of the outputs holds a heap of
## the best `k` so far, with the worst of them at the root, and is then sorted in place.
##   dtype, largest  the elements' type, and whether larger is better
<%!
from armpy_opencl.codegen.types import value_type
%>

<%def name="helpers()">
<%
    T = value_type(dtype)
    high, low = ("a", "b") if largest else ("b", "a")
%>
${target.function()} int ${prefix}is_better(${T} a, ${T} b) {
    % if dtype.is_float:
    return !(${high} <= ${low}) && ${low} == ${low};
    % else:
    return ${high} > ${low};
    % endif
}
${target.function()} int ${prefix}precedes(${T} a, int a_index, ${T} b, int b_index) {
    return ${prefix}is_better(a, b) || (!${prefix}is_better(b, a) && a_index < b_index);
}
## Puts an element in the heap's `hole`, or below it.
${target.function()} void ${prefix}sink(
    __global ${T} *values, __global int *indices, int inner, int count, int hole, ${T} value, int index
) {
    while (hole < count / 2) {
        int child = 2 * hole + 1;
        const int left = child * inner, right = child + 1 < count ? left + inner : left;
        child += ${prefix}precedes(values[left], indices[left], values[right], indices[right]);
        if (!${prefix}precedes(value, index, values[child * inner], indices[child * inner]))
            break;
        values[hole * inner] = values[child * inner];
        indices[hole * inner] = indices[child * inner];
        hole = child;
    }
    values[hole * inner] = value;
    indices[hole * inner] = index;
}
</%def>

<%def name="body()">
<% T = value_type(dtype) %>
const int start = task / inner * k * inner + task % inner;
__global const ${T} *line = source + (task / inner * size * inner + task % inner);
__global ${T} *best = values + start;
__global int *places = indices + start;
for (int at = k - 1; at >= 0; at--)
    ${prefix}sink(best, places, inner, k, at, line[at * inner], at);
for (int at = k; at < size; at++)
    if (${prefix}is_better(line[at * inner], best[0]))
        ${prefix}sink(best, places, inner, k, 0, line[at * inner], at);
for (int last = k - 1; last > 0; last--) {
    const ${T} value = best[last * inner];
    const int index = places[last * inner];
    best[last * inner] = best[0];
    places[last * inner] = places[0];
    ${prefix}sink(best, places, inner, last, 0, value, index);
}
</%def>
