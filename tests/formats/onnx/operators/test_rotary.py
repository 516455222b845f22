"""Rotary embeddings, against ONNX Runtime."""

import numpy as np
import pytest

import armpy
from support.graphs import noise
from support.onnx_cases import case, case_model, check_node, contrib
from support.onnx_models import load

ANGLES = noise(20, 8)
COS, SIN = np.cos(ANGLES), np.sin(ANGLES)
HALF_TABLES = COS[:, :4].copy(), SIN[:, :4].copy()
IDS = np.int64([[4, 5, 6], [9, 0, 1]])
THREE_IDS = np.stack([IDS, IDS[::-1], IDS + 7])


def multimodal(x, *tables, ids=THREE_IDS, **attributes):
    return contrib("MRotaryEmbedding", x, ids, *(tables or (COS, SIN)), **attributes)


CASES = [
    contrib("RotaryEmbedding", (2, 3, 32), np.int64([[4, 5, 6], [9, 0, 1]]), COS, SIN),
    contrib("RotaryEmbedding", (2, 2, 3, 16), np.int64([7]), COS, SIN, interleaved=1),
    contrib(
        "RotaryEmbedding",
        (1, 3, 32),
        np.int64([2]),
        *HALF_TABLES,
        num_heads=2,
        rotary_embedding_dim=8,
    ),
    case("RotaryEmbedding", 23, (2, 3, 32), COS, SIN, IDS, num_heads=2, interleaved=1),
    case("RotaryEmbedding", 23, (2, 2, 3, 16), (2, 3, 4), (2, 3, 4), rotary_embedding_dim=8),
    multimodal((2, 3, 32), mrope_section=[1, 3, 4], num_heads=2),
    multimodal((2, 2, 3, 16), mrope_section=[5, 2, 1], mrope_layout=1, interleaved=1),
    multimodal(
        (2, 3, 32), *HALF_TABLES, mrope_section=[2, 0, 2], num_heads=2, rotary_embedding_dim=8
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


@pytest.mark.parametrize("wrong", [-1, 20])
def test_a_position_outside_the_tables_is_reported(wrong):
    ids = np.where(THREE_IDS == 13, wrong, THREE_IDS)
    model, inputs = case_model(multimodal((2, 2, 3, 16), ids=ids, mrope_section=[2, 3, 3]))
    with pytest.raises(armpy.InputError, match="out of range"):
        load(model).run(inputs)
