## Computes a convolution or a matrix product on a GPU, and applies an epilogue. A row is an output
## pixel, a tap is one position in the window, and a vector is 4 filters.
##
## Template parameters
##   form       "direct": every work-item reads its operands from global memory.
##              "staged": the group shares STAGED_DEPTH of both operands through local memory.
##              "split": the work-items down the group share out one tile's depth, and then add up.
##   shape      (group_down, group_across) if staged; the other forms take these as scalars
##   tile_rows, tile_vectors          the sums that one work-item keeps in registers
##   input_type, weight_type          as stored. Integers are widened as they are read.
##   input_aligned, weights_aligned   whether each vector starts at a multiple of 4
##   windowed                         false if there is one tap, and row i reads input row i
##   epilogue                         see epilogue.cl.mako
## Buffers, besides the epilogue's
##   input      [pixel][pixel_step]
##   weights    [matrix][tap][depth][filter]. A matrix is one of a batch, or a convolution's group.
## Scalars, besides the epilogue's
##   depth                        the input values that one tap reads
##   pixel_step                   the input's elements from one pixel to the next
##   weight_step, matrix_step     the weights' steps to the next depth and the next matrix
##   groups, group_filters        a convolution's groups, and the filters in one
##   batch_rows, block_rows       the rows of one matrix, and of one work-group
##   row_blocks, filter_blocks    how many work-groups cover a matrix's results, down and across
##   input_zero, weight_zero      the zero points, which are subtracted from integers
## Scalars if `windowed`
##   height, output_height, output_width, pad_top, pad_left
##   stride_down, stride_across, dilation_down, dilation_across
##   span_down, span_across       the window's size in input pixels, with its dilation
##   line_length                  the elements in one line of the input
##
## A task is a work-group. Its work-items' tiles interleave, so that neighbours read and write
## neighbouring vectors. Here the work-items A to D form a group of 2 by 2, with tiles of 2 by 2:
##
##               vectors of filters
##     row 0     A B A B
##     row 1     C D C D
##     row 2     A B A B
##     row 3     C D C D
<%namespace name="finish" file="epilogue.cl.mako"/>
<%!
from armpy_opencl.codegen.multiply_add import load_aligned_factor, load_factor
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import convert
from armpy_opencl.schedule.gpu.scheduler import STAGED_DEPTH

STAGED_VECTORS = STAGED_DEPTH // 4
%>

## Loads values in the type of the sums. From integers it subtracts the C variable `zero`.
<%def name="widened(dtype, width, pointer, aligned=False)"><%
if aligned:
    stored = load_aligned_factor(dtype, width, pointer)
else:
    stored = load_factor(target, dtype, width, pointer)
value = convert(target, dtype, epilogue.sum_type, width, stored)
%>${value}${" - zero" if epilogue.sum_type.is_integer else ""}</%def>

<%def name="helpers()">
<% vector, scalar = value_type(epilogue.sum_type, 4), value_type(epilogue.sum_type) %>\
${epilogue.code.definition(target, prefix + "finish", 4)}

## Loads four inputs from `at` in a line. Those past `count` or outside the line's `length` are 0.
static inline ${vector} ${prefix}inputs(
    __global const ${storage_type(input_type)} *input,
    int line, int at, uint length, int count, ${scalar} zero
) {
    ${vector} values = 0;
% if input_aligned:
    if (count > 0 && (uint)at < length)
        values = ${widened(input_type, 4, "input + (line + at)", aligned=True)};
% else:
  % for i in range(4):
    if (count > ${i} && (uint)(at + ${i}) < length)
        values.s${i} = ${widened(input_type, 1, f"input + (line + at + {i})")};
  % endfor
% endif
    return values;
}

static inline ${vector} ${prefix}weights(
    __global const ${storage_type(weight_type)} *weights, int at, int present, ${scalar} zero
) {
    ${vector} values = 0;
    if (present) values = ${widened(weight_type, 4, "weights + at", aligned=weights_aligned)};
    return values;
}
</%def>

## Declares where the input lies for the row at `offset` in this work-group's block, in variables
## that end in `j`. Rows past the end repeat the last one.
<%def name="locate(j, offset)">\
    const int row${j} = min(first_row + ${offset}, end_row - 1);
% if windowed:
    const int top${j} = row${j} / output_width % output_height * stride_down - pad_top;
    const int left${j} =
        (row${j} % output_width * stride_across - pad_left) * pixel_step + first_channel;
    const int line${j} =
        (row${j} / (output_width * output_height) * height + top${j}) * line_length;
% else:
    const int line${j} = row${j} * pixel_step + first_channel;
% endif
</%def>

<%def name="read_inputs(j, k)">\
% if windowed:
${prefix}inputs(input, line${j} + dy * line_length, left${j} + dx * pixel_step + ${k},
            (uint)(top${j} + dy) < (uint)height ? line_length : 0, depth - (${k}), input_zero)\
% else:
${prefix}inputs(input, line${j}, ${k}, depth, depth - (${k}), input_zero)\
% endif
</%def>

## Columns past the end repeat the first, and their sums are never stored.
<%def name="read_weights(k, column, present)">\
${prefix}weights(weights, tap_weights + (${k}) * weight_step
            + (${column} < group_filters ? ${column} : 0),
            ${present}, weight_zero)\
</%def>

## Opens a loop in which `k` walks the depth of every tap. A step that passes the end of one tap
## continues that far into the next.
<%def name="each_step(first, step, multiple)">\
    int k = ${first}, tap_weights = matrix * matrix_step;
% if windowed:
    const int tap_depth = (depth + ${multiple - 1}) / ${multiple} * ${multiple};
    for (int dy = 0; dy < span_down; dy += dilation_down)
    for (int dx = 0; dx < span_across;
         dx += dilation_across, k -= tap_depth, tap_weights += depth * weight_step)
% endif
    for (; k < depth; k += ${step})\
</%def>

## Adds four steps of the depth to row `m` of the tile, from x<m> and the weights w<step>_<vector>.
<%def name="multiply_add(m)">\
% for v in range(tile_vectors):
  % for i in range(4):
        sums[${m}][${v}] += x${m}.s${i} * w${i}_${v};
  % endfor
% endfor
</%def>

## The sums of the direct and the split form.
<%def name="sum_from_global(vector)">
<% split = form == "split" %>\
% for m in range(tile_rows):
${locate(m, m if split else f"down + {m} * group_down")}\
% endfor
${each_step("4 * down", "4 * group_down", 4) if split else each_step(0, 4, 4)} {
% for v in range(tile_vectors):
  % for i in range(4):
<%
column = f"first_filter + 4 * (across + {v} * group_across)"
present = 1 if input_aligned else f"k + {i} < depth"
%>\
        const ${vector} w${i}_${v} = ${read_weights(f"k + {i}", column, present)};
  % endfor
% endfor
% for m in range(tile_rows):
        const ${vector} x${m} = ${read_inputs(m, "k")};
${multiply_add(m)}\
% endfor
    }
</%def>

## Adds the products of the operands that are in local memory.
<%def name="add_stage(vector)">
    #pragma unroll
    for (int part = 0; part < ${STAGED_VECTORS}; part++) {
% for v in range(tile_vectors):
  % for i in range(4):
        const ${vector} w${i}_${v} =
            staged_weights[((4 * part + ${i}) * ${tile_vectors} + ${v}) * group_across + across];
  % endfor
% endfor
% for m in range(tile_rows):
        const ${vector} x${m} =
            staged_inputs[(down + ${m} * group_down) * ${STAGED_VECTORS} + part];
${multiply_add(m)}\
% endfor
    }
</%def>

## The sums of the staged form. The next stage is fetched into registers before this one is
## multiplied, which hides the wait for memory.
<%def name="sum_from_local(vector)">
<%
width = tile_vectors * shape[1]
counts = {"inputs": tile_rows * shape[0] * STAGED_VECTORS, "weights": STAGED_DEPTH * width}
slots = {
    name: [f"(lane + {at})" for at in range(0, count, group)] for name, count in counts.items()
}
%>\
    __local ${vector} staged_inputs[${counts["inputs"]}], staged_weights[${counts["weights"]}];
% for j, slot in enumerate(slots["inputs"]):
${locate(j, f"{slot} / {STAGED_VECTORS}")}\
% endfor
    int is_staged = 0;
${each_step(0, STAGED_DEPTH, STAGED_DEPTH)} {
% for j, slot in enumerate(slots["inputs"]):
        const ${vector} next_inputs${j} = ${read_inputs(j, f"k + {slot} % {STAGED_VECTORS} * 4")};
% endfor
% for j, slot in enumerate(slots["weights"]):
<% k = f"k + {slot} / {width}" %>\
        const ${vector} next_weights${j} =
            ${read_weights(k, f"first_filter + {slot} % {width} * 4", f"{k} < depth")};
% endfor
        if (is_staged) {${add_stage(vector)}}
        barrier(CLK_LOCAL_MEM_FENCE);
% for name, count in counts.items():
  % for j, slot in enumerate(slots[name]):
        ${f"if ({slot} < {count}) " if count % group else ""}
        staged_${name}[${slot}] = next_${name}${j};
  % endfor
% endfor
        barrier(CLK_LOCAL_MEM_FENCE);
        is_staged = 1;
    }
    if (is_staged) {${add_stage(vector)}}
</%def>

<%def name="body()">
<% vector = value_type(epilogue.sum_type, 4) %>\
% if form == "staged":
    const int group_down = ${shape[0]}, group_across = ${shape[1]};
% endif
    const int down = lane / group_across, across = lane % group_across;
    const int matrix = task / (row_blocks * filter_blocks), batch = matrix / groups;
    const int first_row = batch * batch_rows + task / filter_blocks % row_blocks * block_rows;
    const int end_row = (batch + 1) * batch_rows;
    const int first_filter = task % filter_blocks * group_across * ${4 * tile_vectors};
    const int first_channel = matrix % groups * depth;
    ${vector} sums[${tile_rows}][${tile_vectors}] = {
        ${", ".join(["{" + ", ".join([f"({vector})(0)"] * tile_vectors) + "}"] * tile_rows)}
    };
${sum_from_local(vector) if form == "staged" else sum_from_global(vector)}

% if form == "split":
    __local ${vector} shares[${tile_rows}][${group}];
  % for m in range(tile_rows):
    shares[${m}][lane] = sums[${m}][0];
  % endfor
    barrier(CLK_LOCAL_MEM_FENCE);
% endif
    #pragma unroll
    for (int v = 0; v < ${tile_vectors}; v++) {
        const int skipped = first_filter + 4 * (across + v * group_across);
        const int column = matrix % groups * group_filters + skipped,
                  count = group_filters - skipped;
        if (count <= 0) continue;
        ${finish.load_shared(epilogue, 4, "column")}
% if form == "split":
        for (int m = down; m < ${tile_rows}; m += group_down) {
            const int row = first_row + m;
            ${vector} total = 0;
            for (int share = across; share < ${group}; share += group_across)
                total += shares[m][share];
% else:
        #pragma unroll
        for (int m = 0; m < ${tile_rows}; m++) {
            const int row = first_row + down + m * group_down;
            const ${vector} total = sums[m][v];
% endif
            if (row < end_row) ${finish.store(epilogue, 4, "total", "row", "column", "count")}
        }
    }
% if form != "direct":
    ## PoCL needs this closing barrier. Without it, after the last barrier above, every work-item
    ## takes the branches that the first one took.
    barrier(CLK_LOCAL_MEM_FENCE);
% endif
</%def>
