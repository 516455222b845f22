## The pieces of the cpu schedule's attention: a softmax that takes its scores a block at a time.
##
## Each row keeps `top`, its largest score so far; `total`, the sum of exp(score - top); and `sums`,
## the values weighted likewise. When a block raises `top`, the other two are scaled down to match.
##
## A row is one query of one head. The heads that share their keys take turns, so that neighbouring
## rows see nearly the same keys. A task is a tile of those rows, by one part of the keys they see:
##
##                          part 0      part 1
##     query 0, head 0   +-----------+-----------+
##     query 0, head 1   |  task 0   |  task 1   |   tile_rows
##     query 1, head 0   |           |           |
##                       +-----------+-----------+
##
## With several parts, a task leaves its rows unfinished in `partials`, for attention_merge.cl.mako.
##
## Template parameters, besides those of attention_rules.cl.mako
##   key_room, value_room   key_size and value_size, rounded up to whole vectors
## Buffers
##   partials               [task][tile_rows]: a row's sums in whole vectors, its top and its total
## Scalars
##   tiles, tile_rows       how the rows of one head of keys are cut
##   parts                  among how many tasks a tile's keys are shared
<%namespace name="rules" file="attention_rules.cl.mako"/>
<%!
from armpy import DataType
from armpy_opencl.codegen import transcendentals, vectors
from armpy_opencl.codegen.multiply_add import load_factor
from armpy_opencl.codegen.statements import StatementWriter
from armpy_opencl.codegen.types import storage_type

FLOAT = DataType.FLOAT32
%>

## Defines a function of one vector, which `write` spells out.
<%def name="vector_function(name, write)">
<%
writer = StatementWriter(target, target.lanes, FLOAT, [])
result = write(writer, "x")
%>
${target.function()} float${target.lanes} ${prefix}${name}(float${target.lanes} x) {
    ${"\n    ".join(writer.statements)}
    return ${result};
}
</%def>

<%def name="exp_function()">
${vector_function("exp", lambda writer, x: transcendentals.softmax_exp(writer, [x])[0])}
</%def>

<%def name="helpers()">
${exp_function()}
% if capped:
${vector_function("tanh", transcendentals.tanh)}
% endif
</%def>

## Declares the task's `batch`, `key_head`, `part`, `first_row` and number of `rows`.
<%def name="locate_tile(task)">
## Causal tiles get longer towards the last, and cores finish together if the long ones go first.
const int part = ${task} % parts, tile = tiles - 1 - ${task} / parts % tiles;
const int key_head = ${task} / parts / tiles % key_heads;
const int batch = ${task} / parts / tiles / key_heads;
const int first_row = tile * tile_rows, rows = min(tile_rows, queries * group_heads - first_row);
</%def>

## Runs the caller's body for each `row` below `count`, with its query's `index` and its `head`.
## A row past the tile's end repeats the last one.
<%def name="for_each_row(count)">
for (int row = 0, index = first_row / group_heads, member = first_row % group_heads;
        row < ${count}; row++) {
    const int head = key_head * group_heads + member;
    ${caller.body()}
    if (row + 1 < rows && ++member == group_heads) { member = 0; index++; }
}
</%def>

## Declares `first_key` and `end_key`, this task's part of the keys from `first` and before `end`.
<%def name="own_keys(first, end)">
const int span = max(${end} - ${first}, 0), share = (span - 1) / parts + 1;
const int first_key = ${first} + min(part * share, span);
const int end_key = ${first} + min((part + 1) * share, span);
</%def>

## Prefetches some elements of a key or a value, from element `at` on.
<%def name="prefetch(buffer, key, at, elements)">
<% row = capture(rules.row_of, buffer, "batch", "key_head", key) %>\
${target.prefetch_tile(f"{row} + {at}", elements * key_type.itemsize)}
</%def>

## Starts a row's softmax. Its sink is its first score, in one of the parts.
<%def name="start(top, total)">
% if has_sinks:
${top} = part ? -INFINITY : ${vectors.load(target, dtype, 1, "sinks + head")};
${total} = ${top} == -INFINITY ? 0.0f : ${top} < INFINITY ? 1.0f : NAN;
% else:
${top} = -INFINITY;
${total} = 0.0f;
% endif
</%def>

## What to subtract from the scores. While all of them are -inf, that would give NaN.
<%def name="shift_for(top)">(${top} == -INFINITY ? (float${target.lanes})(0.0f) : ${top})</%def>

## A vector of a mask's elements, as floats. With a step of 0 they are all the first.
<%def name="load_mask(kind, pointer, step)">\
<%
def read(width):
    if kind is DataType.BOOLEAN:
        return vectors.cast(target, "float", width, vectors.load(target, kind, width, pointer))
    return (load_factor if width > 1 else vectors.load)(target, kind, width, f"({pointer})")
%>\
(${step} ? ${read(target.lanes)} : (float${target.lanes})(${read(1)}))\
</%def>

<%def name="apply_mask(kind, scores, elements)">
% if kind is DataType.BOOLEAN:
${scores} = ${elements} != 0.0f ? ${scores} : (float${target.lanes})(hidden_score);
% else:
${scores} += ${elements};
% endif
</%def>

## One step of a transposition. In runs of `run` lanes, [a0 a1 a2 a3] and [b0 b1 b2 b3] give
## [a0 b0 a2 b2] on side 0, and [a1 b1 a3 b3] on side 1.
<%def name="interleave(a, b, run, side)">\
<%
lanes = target.lanes
picks = [(lane & ~run | side * run) + (lanes if lane & run else 0) for lane in range(lanes)]
%>\
${vectors.shuffle(target, "float", a, b, picks)}\
</%def>

## Where `row` of this task goes in `partials`.
<%def name="partial_row(task, row)">\
(partials + (index_t)((${task}) * tile_rows + ${row}) * ${value_room + 2})\
</%def>

## Stores the vector that starts at element `at` of a row of the result. It may be the partial last.
<%def name="store_result(to, value, at)">\
% if value_size == value_room:
${vectors.store(target, dtype, target.lanes, to, value)}\
% else:
${vectors.store_first(target, dtype, target.lanes, to, value, f"{value_size} - {at}")}\
% endif
</%def>

## Stores `mean` from element `at` of the current row's result, if the row's `total` allows it.
<%def name="finish(mean)">
<% vector = f"float{target.lanes}" %>
const ${vector} mean = ${rules.defined(vector, mean, "total")};
__global ${storage_type(dtype)} *to = ${rules.row_of("result", "batch", "head", "index")} + at;
${store_result("to", "mean", "at")};
</%def>
