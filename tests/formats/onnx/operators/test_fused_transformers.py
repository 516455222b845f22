"""The fused operators of transformers, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support.onnx_cases import MICROSOFT, TOKENS, case, check_node, octets
from support.onnx_models import Stored, check_against_onnxruntime, node_model

PADDING_MASK = np.int32([[0, 0, 1, 1, 1], [1, 1, 1, 1, 0]])
IDS = np.int32([[1, 0, 3, 2, 2], [3, 3, 0, 1, 2]])
MASK = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])


CASES = [
    case(
        "FusedMatMul",
        17,
        (2, 3, 4),
        (5, 3, 4),
        transBatchA=1,
        transBatchB=1,
        transB=1,
        domain=MICROSOFT,
    ),
    case(
        "SkipSimplifiedLayerNormalization",
        17,
        TOKENS,
        TOKENS,
        (8,),
        (8,),
        outputs=4,
        domain=MICROSOFT,
    ),
    *(
        case(
            "Attention",
            17,
            TOKENS,
            (8, 24),
            (24,),
            mask,
            None,
            None,
            None,
            num_heads=2,
            unidirectional=1,
            do_rotary=0,
            domain=MICROSOFT,
        )
        for mask in (None, PADDING_MASK[1:].repeat(2, 0))
    ),
    case(
        "QAttention",
        17,
        octets(*TOKENS),
        octets(8, 24),
        (24,),
        Stored(0.01),
        Stored(0.01),
        PADDING_MASK,
        np.uint8(120),
        np.uint8(130),
        num_heads=2,
        domain=MICROSOFT,
    ),
    case("Gelu", 20, TOKENS, domain=MICROSOFT),
    case("QuickGelu", 20, TOKENS, domain=MICROSOFT),
    case("BiasGelu", 20, TOKENS, (8,), domain=MICROSOFT),
    case("FastGelu", 20, TOKENS, (8,), domain=MICROSOFT),
    case("FusedMatMul", 20, TOKENS, (3, 8), transB=1, alpha=0.5, domain=MICROSOFT),
    case("SkipLayerNormalization", 20, TOKENS, TOKENS, (8,), (8,), (8,), domain=MICROSOFT),
    case("SkipLayerNormalization", 20, TOKENS, (5, 8), (8,), domain=MICROSOFT),
    *(
        case("Attention", 20, TOKENS, (8, 24), (24,), mask, num_heads=2, domain=MICROSOFT)
        for mask in (None, MASK, np.int32([3, 5]))
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_embed_layer_normalization():
    operands = IDS, MASK, (4, 8), (6, 8), (2, 8), (8,), (8,), MASK
    model, inputs = node_model(
        "EmbedLayerNormalization", 20, *operands, outputs=2, domain=MICROSOFT
    )
    for output, code in zip(
        model.graph.output, (TensorProto.FLOAT, TensorProto.INT32), strict=True
    ):
        output.type.tensor_type.elem_type = code
    check_against_onnxruntime(model, inputs)
