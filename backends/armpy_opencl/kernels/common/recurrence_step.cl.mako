## The parts of a recurrence that both schedules' kernels share: all but the products.
##
## Template parameters
##   layout            the StepLayout, which says where each value of the step lies
## Buffers
##   sequence          [step][sample][direction][width]
##   initial<i>        each state's first value, [direction][initial_rows<i>][width]
##   weights<n>        the step's value number n
##   lengths           each sample's number of steps, if the layout has lengths
##   final<i>          each state's last value, [direction][sample][width]
##   history           the first state after each step, [step][direction][sample][width]
##   slots             scratch, [direction][sample][layout.slot_bytes]
## Scalars
##   steps, batch      the sequence's sizes
##   task_rows         the samples that one task takes
##   initial_rows<i>   `batch`, or 1 if all samples start from the same state
##   padding           what `history` gets past a sample's length
##
## Each layer of the step is one pass over a sample's slot:
##
##             states            the layers' results
##     slot  | h | c |  h * weights  |  + slice  | next c | next h |
##             ^   ^------------------------------------'      |
##             '-----------------------------------------------'  copied at the end of the step
##
## `team` work-items share a pass, of which this one is number `member`. Each moves vectors of up to
## `lanes` elements. A slot has room after each value, so only stores outside it are cut short.
<%!
from armpy import TensorInfo, layers
from armpy_opencl.codegen.expressions import ExpressionCode
from armpy_opencl.codegen.reductions import fold, identity, operand_type, wrapping_type
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, store, store_first
from armpy_opencl.workloads.common.step_layout import reduces_batch


def code_of(placed):
    infos = [TensorInfo((), each.dtype) for each in placed.inputs]
    # A step may have more constants than a kernel can take as arguments.
    return ExpressionCode(placed.layer.typed_for(infos), most_scalars=0)


def width_of(placed, target, lanes):
    return lanes if placed.result.width > 1 and code_of(placed).vectorises(target) else 1
%>

<%def name="formulas(lanes)">
% for number, placed in enumerate(layout.layers):
  % if isinstance(placed.layer, layers.ElementwiseDescriptor):
${code_of(placed).definition(target, f"{prefix}formula{number}", width_of(placed, target, lanes))}
  % endif
% endfor
</%def>

## Declares the `direction`, and the `rows` samples from `first_row` on, that have this number.
<%def name="locate(number)">
<% directions = len(layout.reverse) %>\
    const int direction = ${number} % ${directions};
    const int first_row = ${number} / ${directions} * task_rows;
    const int rows = min(task_rows, batch - first_row);
    const int backwards =
        ${" || ".join(f"direction == {at}" for at, back in enumerate(layout.reverse) if back) or 0};
</%def>

## Declares `at`, the place in the sequence that is reached after `walked` steps.
<%def name="find_place(walked)">
    const int at = backwards ? steps - 1 - (${walked}) : ${walked};
</%def>

<%def name="find_slot(row)">
    const index_t sample = (index_t)direction * batch + first_row + ${row};
    __global uchar *slot = slots + sample * ${layout.slot_bytes};
</%def>

<%def name="find_values(row)">
    ${find_slot(row)}
    __global const ${storage_type(layout.slice.dtype)} *slice = sequence
        + ((index_t)at * batch + first_row + ${row}) * ${layout.slice.row_step}
        + direction * ${layout.slice.width};
</%def>

## Starts a loop over the vectors of a value, with `i` at the first element of each.
<%def name="across(place, lanes, member, team)">
    #pragma nounroll
    for (int i = ${member} * ${lanes}; i < ${place.width}; i += ${team * lanes})\
</%def>

<%def name="load_states(member, team)">
    for (int row = 0; row < rows; row++) {
        ${find_slot("row")}
% for number, (state, _) in enumerate(layout.states):
        const index_t source${number} =
            initial_rows${number} > 1 ? sample : (index_t)direction;
        ${across(state, 1, member, team)}
            ${state.pointer}[i] = initial${number}[source${number} * ${state.width} + i];
% endfor
    }
</%def>

<%def name="store_states(member, team)">
    for (int row = 0; row < rows; row++) {
        ${find_slot("row")}
% for number, (state, _) in enumerate(layout.states):
        ${across(state, 1, member, team)}
            final${number}[sample * ${state.width} + i] = ${state.pointer}[i];
% endfor
    }
</%def>

## Computes a layer of the step that is no product.
<%def name="compute(number, placed, lanes, member, team)">
% if reduces_batch(placed):
    ${reduce_batch(placed.layer.operation, placed.inputs[0], placed.result, member, team)}
% elif isinstance(placed.layer, layers.ReduceDescriptor):
    for (int row = ${member}; row < rows; row += ${team}) {
        ${find_values("row")}
        ${reduce_row(placed.layer.operation, placed.inputs[0], placed.result, lanes)}
    }
% else:
    for (int row = 0; row < rows; row++) {
        ${find_values("row")}
  % if isinstance(placed.layer, layers.ElementwiseDescriptor):
        ${apply_formula(number, placed, width_of(placed, target, lanes), member, team)}
  % else:
<% table, indices = placed.inputs %>\
        ${across(indices, 1, member, team)}
            ${placed.result.pointer}[i] = ${table.pointer}[(ushort)${indices.pointer}[i]];
  % endif
    }
% endif
</%def>

<%def name="apply_formula(number, placed, lanes, member, team)">
<%
    operands = [
        load(target, each.dtype, lanes, f"{each.pointer} + i") if each.width > 1
        else f"({value_type(each.dtype, lanes)})({load(target, each.dtype, 1, each.pointer)})"
        for each in placed.inputs
    ]
    result = placed.result
%>\
    ${across(result, lanes, member, team)} {
        const ${value_type(result.dtype, lanes)} value =
            ${code_of(placed).call(f"{prefix}formula{number}", operands)};
        ${store(target, result.dtype, lanes, f"{result.pointer} + i", "value")};
    }
</%def>

## Folds one more element, at `pointer`, into `total`.
<%def name="fold_in(operation, dtype, pointer)">
    {
        const ${operand_type(dtype)} value = *(${pointer});
        total = ${fold(operation, dtype, "total", "value")};
    }
</%def>

<%def name="reduce_row(operation, x, result, lanes)">
<%
    dtype = wrapping_type(operation, x.dtype)
    whole = x.width // lanes * lanes if lanes > 1 else 0
    source = f"(__global const {storage_type(dtype)} *){x.pointer}"
%>\
    ${value_type(dtype)} total = ${identity(operation, dtype, 1)};
% if whole:
    ${value_type(dtype, lanes)} totals = ${identity(operation, dtype, lanes)};
    for (int i = 0; i < ${whole}; i += ${lanes}) {
        const ${value_type(dtype, lanes)} values = ${load(target, dtype, lanes, f"{source} + i")};
        totals = ${fold(operation, dtype, "totals", "values")};
    }
    ${storage_type(dtype)} partial[${lanes}];
    ${store(target, dtype, lanes, "partial", "totals")};
    for (int i = 0; i < ${lanes}; i++)
        ${fold_in(operation, dtype, "partial + i")}
% endif
    for (int i = ${whole}; i < ${x.width}; i++)
        ${fold_in(operation, dtype, f"{source} + i")}
    *${result.pointer} = total;
</%def>

## Every sample's slot gets the result.
<%def name="reduce_batch(operation, x, result, member, team)">
<% dtype = wrapping_type(operation, x.dtype) %>\
    {
        ${value_type(dtype)} total = ${identity(operation, dtype, 1)};
        for (int row = 0; row < rows; row++) {
            ${find_values("row")}
            ${fold_in(operation, dtype, x.pointer)}
        }
        for (int row = ${member}; row < rows; row += ${team}) {
            ${find_slot("row")}
            *${result.pointer} = total;
        }
    }
</%def>

## Ends a step: the next values become the states, and the first one goes into the history.
<%def name="advance(lanes, member, team)">
<%
    first = layout.states[0][0]
    vector = value_type(first.dtype, lanes)
%>\
    for (int row = 0; row < rows; row++) {
        ${find_slot("row")}
        const int is_live = ${"at < lengths[first_row + row]" if layout.has_lengths else 1};
% for state, update in layout.states:
        if (is_live)
            ${across(state, lanes, member, team)} {
                const ${value_type(state.dtype, lanes)} value =
                    ${load(target, state.dtype, lanes, f"{update.pointer} + i")};
                ${store(target, state.dtype, lanes, f"{state.pointer} + i", "value")};
            }
% endfor
        __global ${storage_type(first.dtype)} *kept =
            history + ((index_t)at * ${len(layout.reverse)} * batch + sample) * ${first.width};
        ${across(first, lanes, member, team)} {
            ${vector} value = (${vector})(padding);
            if (is_live)
                value = ${load(target, first.dtype, lanes, f"{first.pointer} + i")};
            ${store_first(target, first.dtype, lanes, "kept + i", "value", f"{first.width} - i")};
        }
    }
</%def>
