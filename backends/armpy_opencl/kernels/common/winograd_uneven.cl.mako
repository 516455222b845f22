## The functions with which winograd_output.cl.mako finds an uneven tile, and sums it directly.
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
from armpy_opencl.codegen.types import storage_type, vector_of
from armpy_opencl.codegen.vectors import load

# How far a tile's peak may be above that of any window, and of any pixel that is not all zeros.
MOST_ABOVE_WINDOW, MOST_ABOVE_PIXEL = "8.0f", "128.0f"
# Above this, the transforms could overflow where a direct sum does not.
LARGEST_PEAK = "0x1p64f"
%>

## `rows` and `columns` count the outputs that remain from here to the image's edges.
<%def name="is_uneven()">
${target.function()} float ${prefix}larger(float a, float b) { return a > b ? a : b; }

${target.function()} bool ${prefix}is_uneven(
    __global const float *peaks, int height, int width, int top, int left, int rows, int columns
) {
    ## in_row[y][x] is the largest peak of the three pixels from x in row y.
    float in_row[${size + 2}][${size}];
    float lowest_pixel = INFINITY;
    #pragma unroll
    for (int y = 0; y < ${size + 2}; y++) {
        const uint limit = (uint)(top + y) < (uint)height ? width : 0;
        float peak[${size + 2}];
        #pragma unroll
        for (int x = 0; x < ${size + 2}; x++) {
            peak[x] = (uint)(left + x) < limit ? peaks[(top + y) * width + left + x] : 0.0f;
            lowest_pixel = peak[x] > 0.0f && peak[x] < lowest_pixel ? peak[x] : lowest_pixel;
        }
        #pragma unroll
        for (int x = 0; x < ${size}; x++)
            in_row[y][x] = ${prefix}larger(${prefix}larger(peak[x], peak[x + 1]), peak[x + 2]);
    }
    float highest = 0.0f, lowest_window = INFINITY;
    #pragma unroll
    for (int y = 0; y < ${size}; y++) {
        #pragma unroll
        for (int x = 0; x < ${size}; x++) {
            const float window =
                ${prefix}larger(${prefix}larger(in_row[y][x], in_row[y + 1][x]), in_row[y + 2][x]);
            highest = ${prefix}larger(highest, window);
            if (y < rows && x < columns && window < lowest_window) lowest_window = window;
        }
    }
    return highest > ${LARGEST_PEAK}
        || highest > ${MOST_ABOVE_WINDOW} * lowest_window
        || highest > ${MOST_ABOVE_PIXEL} * lowest_pixel;
}
</%def>

## Computes one row of a tile's sums for one vector of filters. The weights are
## [tap][channel][lane].
<%def name="sum_directly()">
<% vector, columns = vector_of("float", lanes), range(size) %>\
${target.function(inlined=False)} void ${prefix}sum_directly(
    __private ${vector} *sums,
    __global const ${storage_type(weight_type)} *weights,
    __global const ${storage_type(image_type)} *pixels,
    int height, int width, int channels, int top, int left
) {
    for (int x = 0; x < ${size}; x++) sums[x] = 0.0f;
    #pragma nounroll
    for (int tap = 0; tap < 9; tap++, weights += channels * ${lanes}) {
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
            const ${vector} w = ${load(target, weight_type, lanes, f"weights + channel * {lanes}")};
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
