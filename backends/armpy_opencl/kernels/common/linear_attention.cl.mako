## Linear attention. A state's columns do not depend on each other, so a task takes a strip of one
## head's state through all the tokens. The strip lives in `state`, and stays in the cache.
##
## Template parameters
##   width, vectors   a strip is `vectors` vectors of `width` columns, which divides value_size
##   has_rates        whether a value is first corrected by what the state recalls for its key
## Buffers
##   query            [batch][tokens][query_heads][key_size]
##   keys             [batch][tokens][key_heads][key_size]
##   values           [batch][tokens][heads][value_size]
##   first_state      [batch][heads][key_size][value_size], and so is `state`, which is written
##   decay            [batch][tokens][heads][decay_size], where decay_size is key_size or 1
##   rates            [batch][tokens][heads]
##   result           [batch][tokens][result_heads][value_size]
## Scalars
##   the sizes above, and `scale`
##
##                 <------ value_size ------>
##                 +--------+--------+-------+
##        key_size | task 0 | task 1 |   2   |      and tasks 3 to 5 for the next head
##                 +--------+--------+-------+
<%!
from armpy import DataType
from armpy_opencl.codegen.types import value_type
from armpy_opencl.codegen.vectors import load, store

FLOAT = DataType.FLOAT32
%>

<%def name="body()">
<%
vector = value_type(FLOAT, width)
strip = range(vectors)
read = lambda row, part: load(target, FLOAT, width, f"{row} + {part * width}")
write = lambda row, part, value: store(target, FLOAT, width, f"{row} + {part * width}", value)
%>
const int strips = value_size / ${width * vectors}, column = task % strips * ${width * vectors};
const int head = task / strips % heads, sequence = task / strips / heads;
const int readers = result_heads / heads, decay_step = decay_size > 1;
const index_t corner = (index_t)(task / strips) * key_size * value_size + column;
__global const float *old_strip = first_state + corner;
__global float *new_strip = state + corner;

for (index_t token = sequence * tokens; token < (sequence + 1) * tokens; token++) {
    __global const float *key = keys + (token * key_heads + head / (heads / key_heads)) * key_size;
    __global const float *value = values + (token * heads + head) * value_size + column;
    __global const float *kept = decay + (token * heads + head) * decay_size;

    % if has_rates:
    % for part in strip:
    ${vector} recalled${part} = 0.0f;
    % endfor
    for (int row = 0; row < key_size; row++) {
        const float weight = key[row] * kept[row * decay_step];
        % for part in strip:
        recalled${part} += weight * ${read("old_strip + row * value_size", part)};
        % endfor
    }
    const float rate = rates[token * heads + head];
    % endif
    % for part in strip:
    const ${vector} written${part} =
        ${f"rate * ({read('value', part)} - recalled{part})" if has_rates else read("value", part)};
    % endfor

    for (int row = 0; row < key_size; row++) {
        const float share = kept[row * decay_step], weight = key[row];
        % for part in strip:
        const ${vector} cells${part} =
            share * ${read("old_strip + row * value_size", part)} + weight * written${part};
        ${write("new_strip + row * value_size", part, f"cells{part}")};
        % endfor
    }
    old_strip = new_strip;

    for (int reader = head * readers; reader < (head + 1) * readers; reader++) {
        __global const float *asked =
            query + (token * query_heads + reader / (result_heads / query_heads)) * key_size;
        % for part in strip:
        ${vector} sums${part} = 0.0f;
        % endfor
        for (int row = 0; row < key_size; row++) {
            % for part in strip:
            sums${part} += asked[row] * ${read("new_strip + row * value_size", part)};
            % endfor
        }
        __global float *answer = result + (token * result_heads + reader) * value_size + column;
        % for part in strip:
        ${write("answer", part, f"sums{part} * scale")};
        % endfor
    }
}
</%def>
