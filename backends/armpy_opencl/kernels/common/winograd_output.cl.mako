## Transforms the products of Winograd's convolution back to output tiles, and applies an epilogue.
## A tile whose pixels differ too much in size is summed directly: see winograd_uneven.cl.mako.
##
## Template parameters
##   size                      the side of an output tile, 2 or 4
##   lanes                     the filters in a vector
##   image_type, weight_type   how `pixels` and `weights` are stored
##   epilogue                  see epilogue.cl.mako
##   spread                    see image_tiles.cl.mako
## Buffers, besides the epilogue's
##   input        the products, [position in the tile][tiles][filters]
##   pixels       the convolution's input, [image][image_height][image_width][channels]
##   weights      its untransformed weights, [vector of filters][tap][channels][lanes]
##   peaks        the result of pixel_peaks.cl.mako
## Scalars, besides those of image_tiles.cl.mako and the epilogue
##   height, width                         the output's size
##   image_height, image_width, channels   the size of `pixels`
##   pad_top, pad_left
##   image_lines, line_tiles               how many tiles cover an image, down and across
##
## With size = 2:
##
##     m m m m
##     m m m m    columns    h h h h    rows    s s
##     m m m m    ------>    h h h h    --->    s s
##     m m m m               halfway            sums
<%namespace name="finish" file="epilogue.cl.mako"/>
<%namespace name="image" file="image_tiles.cl.mako"/>
<%namespace name="uneven" file="winograd_uneven.cl.mako"/>
<%!
from armpy import DataType
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load
from armpy_opencl.codegen.winograd import combination, matrices
%>

<%def name="helpers()">
${epilogue.code.definition(target, prefix + "finish", lanes)}
${uneven.is_uneven()}
${uneven.sum_directly()}
</%def>

<%def name="body()">
<%
vector, side = value_type(DataType.FLOAT32, lanes), range(size + 2)
transform = matrices(size)[2]
%>\
    const size_t plane = (size_t)tiles * filters;
    ${image.each_tile()}
        const int line = tile / line_tiles;
        const int top = line % image_lines * ${size}, left = tile % line_tiles * ${size};
        const int corner = (line / image_lines * height + top) * width + left;
        const size_t first_pixel = (size_t)(line / image_lines) * image_height * image_width;
        const bool uneven = ${prefix}is_uneven(
            peaks + first_pixel, image_height, image_width,
            top - pad_top, left - pad_left, height - top, width - left);

        ${image.each_vector("filters")}
            ${vector} halfway[${size}][${size + 2}];
            ${image.unroll()}
            for (int x = 0; x < ${size + 2}; x++) {
                __global const float *from = input + x * plane + (size_t)tile * filters + channel;
% for i in side:
                const ${vector} m${i} =
                    ${load(target, DataType.FLOAT32, lanes, f"(from + {i * (size + 2)} * plane)")};
% endfor
% for i in range(size):
                halfway[${i}][x] = ${combination(transform[i], [f"m{j}" for j in side])};
% endfor
            }
            ${finish.load_shared(epilogue, lanes, "channel")}
            #pragma ${"unroll" if spread else "nounroll"}
            for (int y = 0; y < ${size} && top + y < height; y++) {
% for i in range(size):
                ${vector} sums${i} =
                    ${combination(transform[i], [f"halfway[y][{j}]" for j in side])};
% endfor
                if (uneven) {
                    ${vector} direct[${size}];
                    ${prefix}sum_directly(
                        direct, weights + (size_t)channel * 9 * channels,
                        pixels + first_pixel * channels,
                        image_height, image_width, channels, top - pad_top + y, left - pad_left);
% for i in range(size):
                    sums${i} = direct[${i}];
% endfor
                }
% for i in range(size):
                if (left + ${i} < width) {
                    ${finish.store(epilogue, lanes, f"sums{i}", f"corner + y * width + {i}",
                                   "channel", "filters - channel")}
                }
% endfor
            }
        }
    }
</%def>
