## Pools a grid of bilinear samples in each bin of each region. A region that names no image sets
## the fault flag.
##
## Template parameters
##   dtype              float32 or float64
##   width, vectors     the elements in a vector, and the vectors of channels pooled at once
##   maximum            whether to take the largest weighted pixel, and not the samples' mean
## Buffers
##   source             [batch][height][image_width][columns]
##   regions, owners    [region][4] as left, top, right, bottom, and each one's image
##   result             [region][bin_rows][bin_columns][columns], the matrix that the tiles cover
## Scalars, besides those of matrix_tile.cl.mako
##   batch, height, image_width, bin_rows, bin_columns
##   spatial_scale, sampling_ratio, half_pixel    as in the layer
##
##     +-------+-------+
##     | x   x | x   x |     a region of two bins, each with 2 x 2 samples,
##     | x   x | x   x |     each of which weighs the four pixels around it
##     +-------+-------+
<%!
from armpy_opencl.codegen.reductions import fold
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store_first
%>
<%namespace name="division" file="exact_division.cl.mako"/>

<%def name="helpers()">
<% real = value_type(dtype) %>
${division.function(dtype, 1)}

## A bin along one axis. Of its `samples`, only `count` from number `first` on can be in the image.
typedef struct {
    ${real} origin, length, samples, first;
    int count;
} ${prefix}Bin;

${target.function()} void ${prefix}find_bin(
    ${prefix}Bin *bin, __global const ${real} *corner, ${real} scale, int half_pixel,
    int sampling_ratio, int number, int bins, int size
) {
    #pragma OPENCL FP_CONTRACT OFF
    const ${real} shift = half_pixel ? 0.5f : 0.0f;
    const ${real} start = corner[0] * scale - shift, extent = corner[2] * scale - shift - start;
    bin->length = ${prefix}divide(!half_pixel && extent < 1 ? 1 : extent, bins);
    bin->origin = start + number * bin->length;
    bin->samples = bin->count = sampling_ratio;
    bin->first = 0;
    if (!sampling_ratio) {
        ## A huge bin's samples are about a pixel apart.
        bin->samples = ceil(bin->length);
        const ${real} before = (-1 - bin->origin) / (bin->length / bin->samples);
        bin->first = before > 1 ? floor(before) - 1 : 0;
        const ${real} rest = bin->samples - bin->first;
        bin->count = rest > 0 ? (rest < size + 8 ? (int)rest : size + 8) : 0;
    }
}

## Where a sample is, moved into the image if it is near enough. Otherwise -1.
${target.function()} ${real} ${prefix}locate(const ${prefix}Bin *bin, int sample, int size) {
    #pragma OPENCL FP_CONTRACT OFF
    const ${real} offset = (bin->first + sample + 0.5f) * bin->length;
    const ${real} at = bin->origin + ${prefix}divide(offset, bin->samples);
    return at >= -1 && at <= size ? (at < 0 ? 0 : at < size - 1 ? at : size - 1) : -1;
}
</%def>

<%def name="body()">
<% real, vector = value_type(dtype), value_type(dtype, width) %>
<%include file="matrix_tile.cl.mako"/>
for (int row = first_row; row < end_row; row++) {
    const int region = row / (bin_rows * bin_columns), number = row % (bin_rows * bin_columns);
    int owner = 0;
    if (owners[region] >= batch || (owners[region] < 0 && owners[region] < -batch))
        *fault = 1;
    else
        owner = (int)owners[region] + (owners[region] < 0 ? batch : 0);
    ${prefix}Bin down, across;
    ${prefix}find_bin(&down, regions + 4 * region + 1, spatial_scale, half_pixel, sampling_ratio,
        number / bin_columns, bin_rows, height);
    ${prefix}find_bin(&across, regions + 4 * region, spatial_scale, half_pixel, sampling_ratio,
        number % bin_columns, bin_columns, image_width);
    const ${real} samples = down.samples * across.samples;
    for (int column = 0; column < column_count; column += ${vectors * width}) {
        __global const ${real} *image =
            source + (owner * height * image_width * columns + first_column + column);
        % for i in range(vectors):
        ${vector} pooled${i} = ${"-INFINITY" if maximum else "0"};
        % endfor
        int inside = 0;
        for (int i = 0; i < down.count; i++) {
            const ${real} y = ${prefix}locate(&down, i, height);
            for (int j = 0; j < across.count && y >= 0; j++) {
                const ${real} x = ${prefix}locate(&across, j, image_width);
                if (x < 0)
                    continue;
                inside++;
                ${weigh_four_pixels()}
            }
        }
        __global ${real} *to = result + (row * columns + first_column + column);
        const int rest = column_count - column;
        % for i in range(vectors):
        <% skip = i * width %>
        % if maximum:
        ## A sample outside the image is 0.
        if (!inside || inside < samples)
            pooled${i} = ${fold("max", dtype, f"pooled{i}", f"({vector})(0)")};
        % else:
        if (inside)
            pooled${i} /= samples;
        % endif
        ${store_first(target, dtype, width, f"to + {skip}", f"pooled{i}", f"rest - {skip}")};
        % endfor
    }
}
</%def>

## Adds the sample at (y, x) to the pooled values. A pixel without weight is not read: it may lie
## beyond the image, and must not pass on a NaN.
<%def name="weigh_four_pixels()">
<% real, vector = value_type(dtype), value_type(dtype, width) %>
const int top = (int)y, left = (int)x;
const ${real} lower = y - top, upper = 1 - lower, later = x - left, earlier = 1 - later;
% for below, row_share in enumerate(("upper", "lower")):
% for beside, column_share in enumerate(("earlier", "later")):
{
    const ${real} weight = ${row_share} * ${column_share};
    __global const ${real} *pixel =
        image + ((top + ${below}) * image_width + left + ${beside}) * columns;
    % for i in range(vectors):
    ${vector} term${i} = 0;
    if (weight != 0)
        term${i} = weight * ${load(target, dtype, width, f"pixel + {i * width}")};
    pooled${i} = ${fold("max" if maximum else "sum", dtype, f"pooled{i}", f"term{i}")};
    % endfor
}
% endfor
% endfor
</%def>
