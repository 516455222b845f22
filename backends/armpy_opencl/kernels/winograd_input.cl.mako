## Brings overlapping input tiles to Winograd's domain: output[position in tile][tile][channel].
## `size` is the side of an output tile. A task is a chunk of tiles.
<%!
from armpy import DataType
from armpy_opencl.codegen.vectors import load, store_first
from armpy_opencl.codegen.winograd import combination, matrices
%>

<%def name="body()">
<%
vector, side = f"float{lanes}", range(size + 2)
transform = matrices(size)[0]
%>\
    const size_t plane = (size_t)tiles * channels;
    const int end_tile = min((task + 1) * chunk_tiles, tiles);
    for (int tile = task * chunk_tiles; tile < end_tile; tile++) {
        const int line = tile / line_tiles;
        const int top = line % image_lines * ${size} - pad_top, left = tile % line_tiles * ${size} - pad_left;
        const long corner = (((long)(line / image_lines) * height + top) * width + left) * channels;

        for (int channel = 0; channel < channels; channel += ${lanes}) {
            ${vector} halfway[${size + 2}][${size + 2}];
            for (int y = 0; y < ${size + 2}; y++) {
                __global const float *x = input + (corner + (long)y * width * channels + channel);
                const uint limit = (uint)(top + y) < (uint)height ? width : 0;
% for i in side:
                ${vector} d${i} = 0;
                if ((uint)(left + ${i}) < limit) d${i} = ${load(target, DataType.FLOAT32, lanes, f"(x + {i} * channels)")};
% endfor
% for i in side:
                halfway[${i}][y] = ${combination(transform[i], [f"d{j}" for j in side])};
% endfor
            }
            for (int x = 0; x < ${size + 2}; x++) {
                __global float *to = output + x * plane + (size_t)tile * channels + channel;
% for i in side:
                const ${vector} v${i} = ${combination(transform[i], [f"halfway[x][{j}]" for j in side])};
                ${store_first(target, DataType.FLOAT32, lanes, f"(to + {i * (size + 2)} * plane)", f"v{i}", "channels - channel")};
% endfor
            }
        }
    }
</%def>
