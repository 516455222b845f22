## Non-maximum suppression, in which a work-group takes one line: one class of one image.
##
## Each work-item has a list of the boxes that are still waiting. In a round, the group keeps the
## best of them all, and each work-item strikes from its list those that this box overlaps. The
## lists outlast a launch, so that the rounds can be shared among several short ones.
##
## Buffers, besides those of boxes.cl.mako
##   lists      [line][longest_list][group], the boxes' indices
##   lengths    [line][group]
##   decayed    if `soft`, [line][size]: each box's score after the rounds so far
## Scalars, likewise
##   longest_list
##   first_round, end_round    this launch's rounds
##
##     work-item   0  1  2  3         0  1  2  3
##     its list    0  1  2  3         0  5  6  3       box 4 is kept,
##                 4  5  6  7    ->   8        7       and overlaps 1, 2 and 9
##                 8  9
<%namespace name="shared" file="boxes.cl.mako"/>

<%def name="helpers()">
${shared.functions(1)}

## Whether one (rank, box) is better than another. Of equal ranks, the earlier box is.
${target.function()} int ${prefix}precedes(uint2 a, uint2 b) {
    return a.x > b.x || (a.x == b.x && a.y < b.y);
}
</%def>

<%def name="body()">
volatile __local uint ranks[${group}], ranked_boxes[${group}];
${shared.settings()}
__global const float *own_scores = scores + task * size;
__global const float *own_boxes = boxes + task / classes * size * 4;
__global int *list = lists + (task * longest_list * ${group} + lane);
% if soft:
__global float *own_decayed = decayed + task * size;
% endif
int length = 0;
if (first_round == 0) {
    for (int box = lane; box < size; box += ${group}) {
        if (${shared.is_enough("own_scores[box]")})
            list[${group} * length++] = box;
        % if soft:
        own_decayed[box] = own_scores[box];
        % endif
    }
    for (int at = lane; at < max_boxes; at += ${group}) {
        kept_boxes[task * max_boxes + at] = 0;
        kept_scores[task * max_boxes + at] = 0.0f;
    }
    if (lane == 0)
        counts[task] = 0;
} else {
    length = lengths[task * ${group} + lane];
}
barrier(CLK_GLOBAL_MEM_FENCE);

## No score has rank 0, which stands for no box.
uint2 best = (uint2)(1, 0);
for (int kept = first_round; kept < end_round && best.x; kept++) {
    best = (uint2)(0, 0);
    for (int at = 0; at < length; at++) {
        const int box = list[${group} * at];
        float score = own_scores[box];
        % if soft:
        score = fmin(score, own_decayed[box]);
        % endif
        const uint2 own = (uint2)(${prefix}rank(score), box);
        best = ${prefix}precedes(own, best) ? own : best;
    }
    for (int reach = ${group}; reach > 0; reach >>= 1) {
        if (lane < reach) {
            if (lane + reach < ${group}) {
                const uint2 other = (uint2)(ranks[lane + reach], ranked_boxes[lane + reach]);
                best = ${prefix}precedes(other, best) ? other : best;
            }
            ranks[lane] = best.x;
            ranked_boxes[lane] = best.y;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    best = (uint2)(ranks[0], ranked_boxes[0]);
    if (lane == 0 && best.x)
        counts[task] = kept + 1;

    const float4 winner = ${prefix}corners(own_boxes + 4 * best.y);
    int remaining = 0;
    for (int at = 0; at < length; at++) {
        const int box = list[${group} * at];
        if (box == (int)best.y) {
            kept_boxes[task * max_boxes + kept] = box;
            kept_scores[task * max_boxes + kept] = ${"own_decayed" if soft else "own_scores"}[box];
            continue;
        }
        const float4 own = ${prefix}corners(own_boxes + 4 * box);
        const float overlap = ${prefix}overlap(winner, own.s0, own.s1, own.s2, own.s3);
        int dropped = overlap ${drops} most_overlap;
        % if soft:
        if (overlap > 0.0f)
            own_decayed[box] *= exp(decay * overlap * overlap);
        dropped |= !${shared.is_enough("own_decayed[box]")};
        % endif
        if (!dropped)
            list[${group} * remaining++] = box;
    }
    length = remaining;
    barrier(CLK_LOCAL_MEM_FENCE);
}
lengths[task * ${group} + lane] = length;
</%def>
