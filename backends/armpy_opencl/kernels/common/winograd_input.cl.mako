## Transforms an image's tiles for Winograd's convolution. codegen/winograd.py has the formula.
##
## Template parameters
##   size         the side of an output tile, 2 or 4. An input tile's side is size + 2.
##   lanes        the channels in a vector
##   input_type   how the input is stored
##   spread       see image_tiles.cl.mako
## Buffers
##   input        [image][height][width][channels]
##   output       [position in the tile][tiles][channels], in float32
## Scalars, besides those of image_tiles.cl.mako
##   height, width, channels, pad_top, pad_left
##   image_lines, line_tiles   how many tiles cover an image, down and across
##
## Neighbouring tiles overlap by two pixels. With size = 2:
##
##     a a x x b b      a  the first tile       rows first        then columns
##     a a x x b b      b  the second           d -> halfway      halfway -> v
##     a a x x b b      x  both
##     a a x x b b
<%namespace name="image" file="image_tiles.cl.mako"/>
<%!
from armpy import DataType
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import load, store_first
from armpy_opencl.codegen.winograd import combination, matrices
%>

<%def name="body()">
<%
vector, side = value_type(DataType.FLOAT32, lanes), range(size + 2)
transform = matrices(size)[0]
%>\
    const size_t plane = (size_t)tiles * channels;
    ${image.each_tile()}
        const int line = tile / line_tiles;
        const int top = line % image_lines * ${size} - pad_top,
                  left = tile % line_tiles * ${size} - pad_left;
        const index_t corner =
            (((index_t)(line / image_lines) * height + top) * width + left) * channels;

        ${image.each_vector("channels")}
            ${vector} halfway[${size + 2}][${size + 2}];
            ${image.unroll()}
            for (int y = 0; y < ${size + 2}; y++) {
                __global const ${storage_type(input_type)} *x =
                    input + (corner + (index_t)y * width * channels + channel);
                const uint limit = (uint)(top + y) < (uint)height ? width : 0;
% for i in side:
                ${vector} d${i} = 0;
                if ((uint)(left + ${i}) < limit)
                    d${i} = ${load(target, input_type, lanes, f"(x + {i} * channels)")};
% endfor
% for i in side:
                halfway[${i}][y] = ${combination(transform[i], [f"d{j}" for j in side])};
% endfor
            }
            ${image.unroll()}
            for (int x = 0; x < ${size + 2}; x++) {
                __global float *to = output + x * plane + (size_t)tile * channels + channel;
% for i in side:
                const ${vector} v${i} =
                    ${combination(transform[i], [f"halfway[x][{j}]" for j in side])};
                ${store_first(target, DataType.FLOAT32, lanes, f"(to + {i * (size + 2)} * plane)",
                              f"v{i}", "channels - channel")};
% endfor
            }
        }
    }
</%def>
