"""The attention operators of ONNX Runtime's optimiser, against ONNX Runtime."""

import numpy as np
import pytest

from support.graphs import noise
from support.onnx_cases import TOKENS, check_node, contrib, octets
from support.onnx_models import Stored, check_against_onnxruntime, parsed_model
from support.request_series import plans_of

MASK = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
PADDING_MASK = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 1, 0]])
LONG_MASK = np.hstack([MASK[:, :3], MASK])


def attention(*operands, **attributes):
    return contrib("Attention", TOKENS, (8, 24), (24,), *operands, num_heads=2, **attributes)


def multi_head(*operands, **attributes):
    return contrib("MultiHeadAttention", TOKENS, *operands, num_heads=2, **attributes)


QUANTISED = octets(*TOKENS), octets(8, 24), (24,), Stored(0.01), Stored(0.01)
ZEROS = np.uint8(120), np.uint8(130)
CASES = [
    *(attention(mask) for mask in (None, MASK, np.int32([3, 5]), np.int32([4, 5, 1, 0]))),
    attention(np.stack([MASK[[0, 1, 1, 0, 1]]] * 2), mask_filter_value=-2.0, scale=0.2),
    attention(None, None, (1, 2, 5, 5), None, unidirectional=1, do_rotary=0),
    attention(PADDING_MASK[1:].repeat(2, 0), unidirectional=1),
    attention(LONG_MASK, (2, 2, 2, 3, 4), unidirectional=1, outputs=2),
    contrib("Attention", TOKENS, (8, 20), (20,), num_heads=2, qkv_hidden_sizes=[4, 4, 12]),
    contrib("QAttention", *QUANTISED, PADDING_MASK, *ZEROS, num_heads=2),
    contrib("QAttention", *QUANTISED, None, *ZEROS, (2, 2, 2, 3, 4), num_heads=2, outputs=2),
    multi_head((2, 8, 8), (2, 8, 6), (22,), LONG_MASK, (1, 2, 5, 8), scale=0.3),
    multi_head((2, 2, 7, 4), (2, 2, 7, 4), (24,)),
    multi_head(TOKENS, TOKENS, None, np.int32([2, 5]), unidirectional=1),
    multi_head(TOKENS, TOKENS, (24,), None, None, *[(2, 2, 3, 4)] * 2, unidirectional=1, outputs=3),
    multi_head((2, 2, 7, 4), (2, 2, 7, 4), outputs=4),
    multi_head(TOKENS, TOKENS, None, None, (1, 2, 5, 5), unidirectional=1, outputs=4),
    contrib("MultiHeadAttention", (2, 1, 8), TOKENS, TOKENS, num_heads=2, unidirectional=1),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_one_plan_serves_a_fused_encoder():
    model = parsed_model("""(int32[b, n] ids, int32[b, n] mask, float[9, 8] table, float[8] scale,
                             float[8, 24] weights, float[24] bias) => (float[b, n, 8] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization
            (ids, "", table, table, "", scale, scale, mask)
        y = com.microsoft.Attention <num_heads = 2, unidirectional = 1> (x, weights, bias, lengths)
    }""")
    stored = {"table": noise(9, 8), "scale": noise(8), "weights": noise(8, 24), "bias": noise(24)}
    masks = MASK, MASK[:1, :1].copy(), np.ones((3, 9), np.int32)
    feeds = [{"ids": each.cumsum(1, np.int32) - 1, "mask": each, **stored} for each in masks]
    assert len(plans_of(check_against_onnxruntime(model, *feeds))) == 1
