## Pools a channels-last image. A matrix is one line of the result: its rows are the pixels and
## its columns the channels. Cells in the padding are skipped.
##   operation            max or sum
##   dtype, result_dtype  they differ for sums of integers
##   width, vectors       the channels in a vector, and the vectors that walk a window together
<%!
from armpy_opencl.codegen.reductions import fold, identity
from armpy_opencl.codegen.types import storage_type, value_type
from armpy_opencl.codegen.vectors import convert, load, store_first
%>

<%def name="body()">
<% V, neutral = value_type(result_dtype, width), identity(operation, result_dtype, width) %>
<%include file="matrix_tile.cl.mako"/>
const int top = matrix % result_height * stride_y - padding_y;
const int image_top = matrix / result_height * image_y;
for (int row = first_row; row < end_row; row++)
for (int column = 0; column < column_count; column += ${vectors * width}) {
    const int left = row * stride_x - padding_x, channel = first_column + column;
    % for v in range(vectors):
    ${V} total${v} = ${neutral};
    % endfor
    for (int i = 0; i < window_y; i++) {
        const int y = top + i * dilation_y;
        if (y < 0 || y >= image_y) continue;
        ## Folding each line by itself keeps large sums accurate.
        % for v in range(vectors):
        ${V} line${v} = ${neutral};
        % endfor
        for (int j = 0; j < window_x; j++) {
            const int x = left + j * dilation_x;
            if (x < 0 || x >= image_x) continue;
            __global const ${storage_type(dtype)} *from =
                source + (((image_top + y) * image_x + x) * columns + channel);
            % for v in range(vectors):
            <% value = load(target, dtype, width, f"from + {v * width}") %>\
            const ${V} value${v} = ${convert(target, dtype, result_dtype, width, value)};
            line${v} = ${fold(operation, result_dtype, f"line{v}", f"value{v}")};
            % endfor
        }
        % for v in range(vectors):
        total${v} = ${fold(operation, result_dtype, f"total{v}", f"line{v}")};
        % endfor
    }
    __global ${storage_type(result_dtype)} *to = result + ((matrix * rows + row) * columns + channel);
    % for v in range(vectors):
    ${store_first(target, result_dtype, width, f"to + {v * width}", f"total{v}", f"columns - channel - {v * width}")};
    % endfor
}
</%def>
