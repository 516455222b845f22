"""The fused operators of transformers, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support.onnx_cases import MICROSOFT, TOKENS, case, check_node, octets
from support.onnx_models import check_against_onnxruntime, node_model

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
    case("Gelu", 20, TOKENS, domain=MICROSOFT),
    case("QuickGelu", 20, TOKENS, domain=MICROSOFT),
    case("BiasGelu", 20, TOKENS, (8,), domain=MICROSOFT),
    case("FastGelu", 20, TOKENS, (8,), domain=MICROSOFT),
    case("FusedMatMul", 20, TOKENS, (3, 8), transB=1, alpha=0.5, domain=MICROSOFT),
    case("SkipLayerNormalization", 20, TOKENS, TOKENS, (8,), (8,), (8,), domain=MICROSOFT),
    case("SkipLayerNormalization", 20, TOKENS, (5, 8), (8,), domain=MICROSOFT),
    case("TransposeMatMul", 20, TOKENS, (3, 8), transB=1, domain=MICROSOFT),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def embedding_model(kind, *operands):
    model, inputs = node_model(kind, 20, IDS, MASK, *operands, outputs=2, domain=MICROSOFT)
    for output, code in zip(
        model.graph.output, (TensorProto.FLOAT, TensorProto.INT32), strict=True
    ):
        output.type.tensor_type.elem_type = code
    return model, inputs


TABLES = (4, 8), (6, 8), (2, 8), (8,), (8,)


def test_embed_layer_normalization():
    check_against_onnxruntime(*embedding_model("EmbedLayerNormalization", *TABLES, MASK))


def test_embed_layer_normalization_in_8_bits():
    tables = [octets(*shape) for shape in TABLES]
    scales, zeros = np.float32([0.01, 0.02, 0.03, 0.04, 0.05]), np.uint8([9, 99, 128, 0, 200])
    operands = *tables, MASK, *scales, *zeros
    check_against_onnxruntime(*embedding_model("QEmbedLayerNormalization", *operands))
