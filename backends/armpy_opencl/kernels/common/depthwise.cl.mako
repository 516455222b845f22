## Computes a depthwise convolution of a channels-last image, and applies an epilogue.
##
## Template parameters
##   tile_columns     the output pixels in a tile
##   lanes            the channels in a vector
##   taps             how many columns of the window are unrolled: all of them, or 1 for a loop
##   stride_across, dilation_across
##                    fixed in the source, because they decide which windows share an input pixel
##   dot              2 if a lane of the weights holds a 16-bit value and a zero, for a
##                    dot-product instruction; otherwise 1
##   input_type       how the input is stored
##   weight_type      how the weights are read. In the cpu schedule, integers are already widened.
##   epilogue         see epilogue.cl.mako
##   spread           see image_tiles.cl.mako
## Buffers, besides the epilogue's
##   input            [image][height][width][filters]
##   weights          [window row][window column][filters]
## Scalars, besides those of image_tiles.cl.mako and the epilogue
##   height, width, output_height, output_width
##   line_tiles                  the tiles in one line of the output
##   pad_top, pad_left, stride_down, dilation_down
##   span_down, span_across      the window's size in input pixels, with its dilation
##   zero_point, weight_zero     subtracted from integers; only the gpu schedule passes the second
##
## A tile is neighbouring output pixels by one vector of channels. Each input pixel is loaded once
## for all the windows that hold it:
##
##     input line    a b c d e f
##     sum0          a b c
##     sum1            b c d          tile_columns = 4, taps = 3
##     sum2              c d e
##     sum3                d e f
<%namespace name="finish" file="epilogue.cl.mako"/>
<%namespace name="image" file="image_tiles.cl.mako"/>
<%!
from armpy_opencl.codegen.multiply_add import load_factor, multiply_add
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import convert
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", lanes)}
</%def>

## Adds one row of the window to the tile, starting at the input pixel `left + dx`. If `checked`,
## pixels outside the image are skipped.
<%def name="accumulate(checked)">
<%
vector = value_type(epilogue.sum_type, lanes)
# For each input column, the sums that read it and the tap with which they do.
readers = {}
for t in range(tile_columns):
    for tap in range(taps):
        readers.setdefault(t * stride_across + tap * dilation_across, []).append((t, tap))
columns = sorted(readers)
stored = load_factor(target, input_type, lanes, "x")
value = convert(target, input_type, epilogue.sum_type, lanes, stored)
%>\
% for previous, column in zip([0, *columns], columns):
    x += ${column - previous} * (index_t)filters;
  % if target.uses_clang_extensions:
    ## Without this barrier, the optimiser keeps a pointer for each column and runs out of
    ## registers.
    __asm__("" : "+r"(x));
  % endif
    ${f"if ((uint)(left + dx + {column}) < (uint)width) " if checked else ""}{
        const ${vector} value = ${value}${" - zero_point" if epilogue.sum_type.is_integer else ""};
  % for t, tap in readers[column]:
        ${multiply_add(target, vector, dot, f"sum{t}", "value", f"w{tap}")}
  % endfor
    }
% endfor
</%def>

<%def name="body()">
<%
vector = value_type(epilogue.sum_type, lanes)
reach = (tile_columns - 1) * stride_across + (taps - 1) * dilation_across
%>\
    ${image.each_tile()}
        const int line = tile / line_tiles, across = tile % line_tiles * ${tile_columns};
        const int top = line % output_height * stride_down - pad_top;
        const int left = across * ${stride_across} - pad_left;
        const index_t corner =
            (((index_t)(line / output_height) * height + top) * width + left) * filters;
        const int row = line * output_width + across;

        ${image.each_vector("filters")}
            ${vector} ${", ".join(f"sum{t} = 0" for t in range(tile_columns))};
            __global const ${storage_type(weight_type)} *w = weights + channel;
            #pragma nounroll
            for (int dy = 0; dy < span_down; dy += dilation_down)
            #pragma nounroll
            for (int dx = 0; dx < ${"span_across" if taps == 1 else 1};
                 dx += ${dilation_across}, w += ${taps} * filters) {
                if ((uint)(top + dy) >= (uint)height) continue;
% for tap in range(taps):
<% weight = load_factor(target, weight_type, lanes, f"(w + {tap} * filters)") %>\
  % if spread and weight_type.is_integer:
                const ${vector} w${tap} =
                    ${convert(target, weight_type, epilogue.sum_type, lanes, weight)} - weight_zero;
  % else:
                const ${vector} w${tap} = ${weight};
  % endif
% endfor
                __global const ${storage_type(input_type)} *x =
                    input + (corner + ((index_t)dy * width + dx) * filters + channel);
                if (left + dx >= 0 && left + dx + ${reach} < width) {
                    ${accumulate(checked=False)}
                } else {
                    ${accumulate(checked=True)}
                }
            }

            const ${vector} sums[] = {${", ".join(f"sum{t}" for t in range(tile_columns))}};
            ${finish.load_shared(epilogue, lanes, "channel")}
            #pragma unroll
            for (int t = 0; t < ${tile_columns}; t++) {
                if (across + t >= output_width) break;
                ${finish.store(epilogue, lanes, "sums[t]", "row + t", "channel",
                               "filters - channel")}
            }
        }
    }
</%def>
