## What both kernels of non-maximum suppression know about boxes and scores.
##
## Template parameters
##   centered          whether a box is stored as its centre and size, and not as two corners
##   drops             the comparison of an overlap with its threshold that drops a box
##   passes            the comparison of a score with its threshold that keeps a box, or None
##   soft              whether a kept box lowers the scores of those that it overlaps
## Buffers
##   boxes             [batch][size][4]
##   scores            [line][size], with a line for each image and class
##   overlap_threshold, score_threshold (with `passes`), sigma (if `soft`)    one value each
##   kept_boxes, kept_scores    results: [line][max_boxes], with zeros after the last
##   counts            a result: [line]
## Scalars
##   size, classes, max_boxes
<%!
from armpy import DataType
from armpy_opencl.codegen.types import vector_of
%>
<%namespace name="division" file="exact_division.cl.mako"/>

## `overlap` compares one box with `width` others.
<%def name="functions(width)">
<% vector = vector_of("float", width) %>
${division.function(DataType.FLOAT32, width)}

## A box as its two lowest coordinates, and then its two highest. A NaN stays in one of them.
${target.function()} float4 ${prefix}corners(__global const float *box) {
    const float2 a = (float2)(box[0], box[1]), b = (float2)(box[2], box[3]);
    % if centered:
    return (float4)(a - b * 0.5f, a + b * 0.5f);
    % else:
    return (float4)(a < b ? a : b, a < b ? b : a);
    % endif
}

## The intersection over the union, or 0 where that is no number. Each product is rounded by
## itself, so that an overlap that equals its threshold does so on every device.
${target.function()} ${vector} ${prefix}overlap(
    float4 box, ${vector} top, ${vector} left, ${vector} bottom, ${vector} right
) {
    #pragma OPENCL FP_CONTRACT OFF
    const ${vector} zero = 0.0f, y0 = box.s0, x0 = box.s1, y1 = box.s2, x1 = box.s3;
    const ${vector} height = (bottom < y1 ? bottom : y1) - (top > y0 ? top : y0);
    const ${vector} width = (right < x1 ? right : x1) - (left > x0 ? left : x0);
    const ${vector} shared = (height > zero ? height : zero) * (width > zero ? width : zero);
    const ${vector} area = (y1 - y0) * (x1 - x0), other_area = (bottom - top) * (right - left);
    const ${vector} share = ${prefix}divide(shared, area + other_area - shared);
    return share > zero ? share : zero;
}

## An integer that grows with the score. Both zeros get the same, and a NaN that of minus infinity.
${target.function()} uint ${prefix}rank(float score) {
    const uint bits = score == score ? (score == 0.0f ? 0u : as_uint(score)) : 0xff800000u;
    return bits >> 31 ? ~bits : bits | 0x80000000u;
}
</%def>

## Reads the thresholds, and declares `decay`, by which soft suppression scales a squared overlap.
<%def name="settings()">
const float most_overlap = *overlap_threshold;
% if passes:
const float least_score = *score_threshold;
% endif
% if soft:
const float decay = *sigma > 0.0f ? -0.5f / *sigma : 0.0f;
% endif
</%def>

<%def name="is_enough(score)">${f"({score} {passes} least_score)" if passes else "1"}</%def>
