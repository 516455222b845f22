## The functions with which Winograd's convolution finds an uneven tile, and sums it directly.
##
## Winograd's form spreads the rounding error of a tile's largest pixel over all its outputs:
##
##     . . . . . X      X  a huge value, an infinity or a NaN
##     . . . . . .
##     . . . . . .      w  the window of one output, which must not feel X, and which must
##     w w w . . .         give exactly 0 if it holds only zeros
##     w w w . . .
##     w w w . . .
##
## So a tile is uneven if a window holds no pixel that comes near the tile's largest. It is also
## uneven if one pixel is far larger than another, since a filter may give the large one almost no
## weight. Both functions take one image, and the position of the first pixel that they read.
<%!
from armpy import DataType
from armpy_opencl.codegen.types import storage_type, vector_of
from armpy_opencl.codegen.vectors import load

# How far a tile's peak may be above that of any window, and of any pixel that is not all zeros.
MOST_ABOVE_WINDOW, MOST_ABOVE_PIXEL = "8.0f", "128.0f"
# Above this, the transforms could overflow where a direct sum does not.
LARGEST_PEAK = "0x1p64f"
%>

## `rows` and `columns` count the outputs that remain from here to the image's edges.
<%def name="is_uneven()">
% for name, order in (("larger", ">"), ("smaller", "<")):
${target.function()} float8 ${prefix}${name}(float8 a, float8 b) { return a ${order} b ? a : b; }
${target.function()} float ${prefix}${name}_lane(float8 a) {
    a = ${prefix}${name}(a, a.s45670123);
    a = ${prefix}${name}(a, a.s23016745);
    return ${prefix}${name}(a, a.s10325476).s0;
}
% endfor

${target.function()} bool ${prefix}is_uneven(
    __global const float *peaks, int height, int width, int top, int left, int rows, int columns
) {
    ## A vector holds a row of the tile, and has zeros for the pixels outside the image.
    const int8 x = (int8)(0, 1, 2, 3, 4, 5, 6, 7);
    const int8 inside = x < ${size + 2} && left + x >= 0 && left + x < width;
    const float8 zero = 0.0f, none = INFINITY;
    float8 lowest_pixel = none, lowest_window = none, highest = zero;
    ## The largest of the three pixels from each lane, in this row and the two above it.
    float8 in_row = zero, above = zero;
    #pragma unroll
    for (int y = 0; y < ${size + 2}; y++) {
        float8 peak = zero;
        if ((uint)(top + y) < (uint)height && left > -${size + 2} && left < width) {
            const int first = (top + y) * width + left;
            peak = ${load(target, DataType.FLOAT32, 8, "(peaks + max(first, 0))")};
            #pragma nounroll
            for (int before = first; before < 0; before++) peak = peak.s00123456;
            peak = inside ? peak : zero;
        }
        highest = ${prefix}larger(highest, peak);
        lowest_pixel = ${prefix}smaller(lowest_pixel, peak > zero ? peak : none);
        const float8 earlier = ${prefix}larger(above, in_row);
        above = in_row;
        in_row = ${prefix}larger(${prefix}larger(peak, peak.s12345677), peak.s23456777);
        if (y >= 2 && y - 2 < rows)
            lowest_window = ${prefix}smaller(lowest_window, ${prefix}larger(earlier, in_row));
    }
    lowest_window = x < min(columns, ${size}) ? lowest_window : none;
    const float8 allowed = ${prefix}smaller(
        ${MOST_ABOVE_WINDOW} * lowest_window, ${MOST_ABOVE_PIXEL} * lowest_pixel);
    return ${prefix}larger_lane(highest)
        > ${prefix}smaller_lane(${prefix}smaller(allowed, (float8)(${LARGEST_PEAK})));
}
</%def>

## Computes one row of a tile's sums for one vector of filters. The weights are
## [channel][tap][block_filters].
<%def name="sum_directly(image_type, block_filters)">
<% vector, columns = vector_of("float", lanes), range(size) %>\
${target.function(inlined=False)} void ${prefix}sum_directly(
    __private ${vector} *sums,
    __global const ${storage_type(weight_type)} *weights,
    __global const ${storage_type(image_type)} *pixels,
    int height, int width, int channels, int top, int left
) {
    for (int x = 0; x < ${size}; x++) sums[x] = 0.0f;
    #pragma nounroll
    for (int tap = 0; tap < 9; tap++, weights += ${block_filters}) {
        const int y = top + tap / 3, x = left + tap % 3;
        if ((uint)y >= (uint)height) continue;
        ## A pixel in the padding reads the line's first one, and its sum is dropped.
% for i in columns:
        const bool inside${i} = (uint)(x + ${i}) < (uint)width;
        const index_t pixel${i} = ((index_t)y * width + (inside${i} ? x + ${i} : 0)) * channels;
        ${vector} sum${i} = 0.0f;
% endfor
        #pragma nounroll
        for (index_t channel = 0; channel < channels; channel++) {
            const ${vector} w =
                ${load(target, weight_type, lanes, f"weights + channel * {9 * block_filters}")};
% for i in columns:
            sum${i} += ${load(target, image_type, 1, f"pixels + pixel{i} + channel")} * w;
% endfor
        }
% for i in columns:
        if (inside${i}) sums[${i}] += sum${i};
% endfor
    }
}
</%def>
