## Computes a depthwise convolution with a small window on a processor, and applies an epilogue.
##
## Template parameters
##   window                       its rows and columns
##   stride_down, stride_across   from one window of a tile to the next, in taps
##   tile_lines                   the output lines in a tile
##   lanes                        the channels in a vector
##   dot                          how many input lines one multiply-add covers: 1, or 2 or 4 for
##                                8-bit inputs, which then lie side by side in each lane
##   input_type, weight_type      the types as which the input and the weights are read
##   epilogue                     see epilogue.cl.mako
## Buffers, besides the epilogue's
##   input      [image][height][width][filters]
##   weights    [first row + dot - 1][window column][filters][dot]. Each lane holds `dot` rows of
##              the window from the first row on, with zeros for rows that it does not have.
##   border     one vector of the value that the padding holds
## Scalars, besides the epilogue's
##   height, width, output_height, output_width, pad_top, pad_left
##   dilation_down, dilation_across
##   pixels_down, pixels_across     the layer's stride
##   spacing_down, spacing_across   from one output of a tile to the next; 1 without dilation
##   tiles_across, tile_columns     the tiles that cover a line, and the output columns in each
##   images, tasks                  the images, and the tasks that share their passes
##   start_row, ring_lines          for bands.cl.mako: the output pixel at which the first image
##                                  starts, and the input line that lies where line 0 does
##   zero_point                     subtracted from integers if `dot` is 1
##
## A pass covers one tile for one vector of channels, whose weights stay in registers. It walks
## along the input, and adds each column to all the windows that hold it, so it loads a pixel once:
##
##     input columns    a b c d e
##     output 0         a b c             at column c, sum0 is complete and is stored,
##     output 1           b c d           sum1 takes its place,
##     output 2             c d e         and sum2 has just begun
##
## With dilation, a tile takes outputs that lie so far apart that their windows share pixels again.
<%namespace name="finish" file="epilogue.cl.mako"/>
<%!
from itertools import product

from armpy_opencl.codegen.multiply_add import interleave, load_factor, multiply_add
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import convert
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", lanes)}
</%def>

## Adds a column of the input, whose lines lie at `pointers`, to the windows that hold it. For the
## newest window it is the column `first_tap`.
<%def name="add_column(pointers, first_tap)">\
<% vector, taps = value_type(epilogue.sum_type, lanes), range(0, window[1], stride_across) %>\
% for line in range(0, len(pointers), dot):
    {
  % if dot > 1:
        const ${vector} value =
            ${interleave(target, input_type, lanes, dot, pointers[line:][:dot])};
  % else:
<% stored = load_factor(target, input_type, lanes, pointers[line]) %>\
        const ${vector} value = ${convert(target, input_type, epilogue.sum_type, lanes, stored)}
            ${"- zero_point" if epilogue.sum_type.is_integer else ""};
  % endif
  % for m in range(tile_lines):
<% row = line - m * stride_down + dot - 1 %>\
    % for n, tap in enumerate(reversed(taps)):
      % if 0 <= row < window[0] + dot - 1 and first_tap + tap < window[1]:
        ${multiply_add(target, vector, dot, f"sum{m}_{n}", "value", f"w{row}_{first_tap + tap}")}
      % endif
    % endfor
  % endfor
    }
% endfor
</%def>

## Computes the tile for the vector of channels that starts at `channel`.
<%def name="one_pass(lines)">\
<%
vector = value_type(epilogue.sum_type, lanes)
open_sums, columns = len(range(0, window[1], stride_across)), min(stride_across, window[1])
%>\
% for row, tap in product(range(window[0] + dot - 1), range(window[1])):
<% at = f"(weights + ({row * window[1] + tap} * (index_t)filters + channel))" %>\
    const ${vector} w${row}_${tap} = ${load_factor(target, weight_type, lanes, at)};
% endfor
    ${finish.load_shared(epilogue, lanes, "channel")}
% for i in lines:
    __global const ${storage_type(input_type)} *x${i} =
        step${i} ? input + (start${i} + channel) : border;
% endfor
% for m in range(tile_lines):
    ${vector} ${", ".join(f"sum{m}_{n} = 0" for n in range(open_sums))};
% endfor
    index_t pixel = start_row + (image * output_height + down) * output_width + across;
    #pragma nounroll
    for (int done = ${1 - open_sums}, column = left; done < count; done++) {
% for tap in range(columns):
        if ((uint)column < (uint)width) {
            ${add_column([f"x{i}" for i in lines], tap)}
  % if dot > 1:
        ## The epilogue subtracts the zero point's share, so the padding has to add it too.
        } else {
            ${add_column(["border" for _ in lines], tap)}
  % endif
        }
<% moved = 1 if tap < columns - 1 else stride_across - tap %>\
        column += ${moved} * dilation_across;
        ${" ".join(f"x{i} += {moved} * step{i};" for i in lines)}
% endfor
        if (done >= 0) {
% for m in range(tile_lines):
            ${f"if (down + {m} * spacing_down < output_height)" if m else ""}
            ${finish.store(epilogue, lanes, f"sum{m}_0",
                           f"pixel + {m} * spacing_down * output_width", "channel", "filters")}
% endfor
            pixel += spacing_across;
        }
% for m, n in product(range(tile_lines), range(open_sums)):
        sum${m}_${n} = ${f"sum{m}_{n + 1}" if n + 1 < open_sums else 0};
% endfor
    }
</%def>

<%def name="body()">
<% lines = range((tile_lines - 1) * stride_down + window[0]) %>\
    const int vectors = (filters - 1) / ${lanes} + 1;
    const int tiles_down =
        ((output_height - 1) / (${tile_lines} * spacing_down) + 1) * spacing_down;
    const int passes = images * tiles_down * tiles_across * vectors;
    const int end_pass = (index_t)(task + 1) * passes / tasks;
    int pass = (index_t)task * passes / tasks;
    for (int tile = pass / vectors; pass < end_pass; tile++) {
        const int x = tile % tiles_across, y = tile / tiles_across % tiles_down;
        const int image = tile / tiles_across / tiles_down;
        const int down = (y - y % spacing_down) * ${tile_lines} + y % spacing_down;
        const int across = (x - x % spacing_across) * tile_columns + x % spacing_across;
        const int top = down * pixels_down - pad_top, left = across * pixels_across - pad_left;
        const int count = down >= output_height ? 0
            : min(tile_columns, (output_width - across + spacing_across - 1) / spacing_across);
        ## A line of the padding has no step, and so stays at the border.
% for i in lines:
        const int line${i} = top + ${i} * dilation_down;
        const index_t start${i} =
            (((index_t)image * height + (uint)line${i} % ring_lines) * width + left) * filters;
        const index_t step${i} =
            (uint)line${i} < (uint)height ? (index_t)dilation_across * filters : 0;
% endfor
        for (; pass < min((tile + 1) * vectors, end_pass); pass++) {
            ## The last vector overlaps the one before it, so that it is whole.
            const int channel = max(min((pass - tile * vectors) * ${lanes}, filters - ${lanes}), 0);
            ${one_pass(lines)}
        }
    }
</%def>
