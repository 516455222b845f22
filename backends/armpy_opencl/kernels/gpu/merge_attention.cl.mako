## Merges the partial results of team_attention.cl.mako. A task makes one vector of one row.
##
## Template parameters
##   dtype               how the result is stored
##   width               the elements in a vector; it must divide a row
## Buffers
##   partial_sums        [batch][key head][query][head of its group][partial][value_size]
##   partial_softmaxes   the same, with a top score and a total in place of the sums
##   result
## Scalars, besides those of attention_rules.cl.mako that describe the heads and the result
##   value_size
##   partials            how many each row has
##
## Each partial's weights are relative to its own top score. They are rescaled to the highest:
##
##     result = sum(exp(top[i] - highest) * sums[i]) / sum(exp(top[i] - highest) * total[i])
<%!
from armpy import DataType
from armpy_opencl.codegen.aligned_access import load_aligned, store_aligned
from armpy_opencl.codegen.types import storage_type, vector_of

FLOAT = DataType.FLOAT32
%>
<%namespace name="rules" file="attention_rules.cl.mako"/>

<%def name="body()">
<% vector = vector_of("float", width) %>
const int vectors = value_size / ${width}, row = task / vectors, column = task % vectors * ${width};
__global const float2 *softmaxes = (__global const float2 *)partial_softmaxes + row * partials;
__global const float *from = partial_sums + (row * partials * value_size + column);

float highest = -INFINITY;
#pragma unroll 4
for (int partial = 0; partial < partials; partial++)
    highest = fmax(highest, softmaxes[partial].s0);
const float shift = highest == -INFINITY ? 0.0f : highest;

float total = 0.0f;
${vector} sums = (${vector})(0.0f);
#pragma unroll 4
for (int partial = 0; partial < partials; partial++) {
    const float factor = exp(softmaxes[partial].s0 - shift);
    total += factor * softmaxes[partial].s1;
    sums += factor * ${load_aligned(FLOAT, width, "from + partial * value_size")};
}

const int index = row / group_heads % queries, shared_head = row / group_heads / queries;
const int head = shared_head % key_heads * group_heads + row % group_heads;
__global ${storage_type(dtype)} *to =
    ${rules.row_of("result", "shared_head / key_heads", "head", "index")};
const ${vector} mean = ${rules.defined(vector, "sums / total", "total")};
${store_aligned(dtype, width, "to + column", "mean")};
</%def>
