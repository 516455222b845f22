## Depthwise convolution. A tile is `tile_columns` neighbouring pixels by one vector of channels,
## so an input value is loaded once for all the windows that it falls in.
##
## taps                             window columns that are written out; the rest is a loop
## stride_across, dilation_across   fixed, because they decide which windows share a value
## dot                              2 if integer weights are 16-bit values with a zero beside them
## weight_type                      the type of the sums, or if `spread` the stored one
## lanes, input_type, epilogue      as in product.cl.mako
##
## Weights are [window row][window column][channel]. Tasks are as in image_tiles.cl.mako.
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

## Adds one row of taps, from the pixel `left + dx`, to the tile.
<%def name="accumulate(checked)">
<%
vector = value_type(epilogue.sum_type, lanes)
readers = {}
for t in range(tile_columns):
    for tap in range(taps):
        readers.setdefault(t * stride_across + tap * dilation_across, []).append((t, tap))
columns = sorted(readers)
value = convert(target, input_type, epilogue.sum_type, lanes, load_factor(target, input_type, lanes, "x"))
%>\
% for previous, column in zip([0, *columns], columns):
    x += ${column - previous} * (index_t)filters;
  % if target.uses_clang_extensions:
    ## Hides the pointer from the optimiser, which would keep one for each column and spill them.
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
        const index_t corner = (((index_t)(line / output_height) * height + top) * width + left) * filters;
        const int row = line * output_width + across;

        ${image.each_vector("filters")}
            ${vector} ${", ".join(f"sum{t} = 0" for t in range(tile_columns))};
            __global const ${storage_type(weight_type)} *w = weights + channel;
            #pragma nounroll
            for (int dy = 0; dy < span_down; dy += dilation_down)
            #pragma nounroll
            for (int dx = 0; dx < ${"span_across" if taps == 1 else 1}; dx += ${dilation_across}, w += ${taps} * filters) {
                if ((uint)(top + dy) >= (uint)height) continue;
% for tap in range(taps):
<% weight = load_factor(target, weight_type, lanes, f"(w + {tap} * filters)") %>\
  % if spread and weight_type.is_integer:
                const ${vector} w${tap} = ${convert(target, weight_type, epilogue.sum_type, lanes, weight)} - weight_zero;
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
                ${finish.store(epilogue, lanes, "sums[t]", "row + t", "channel", "filters - channel")}
            }
        }
    }
</%def>
