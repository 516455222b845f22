"""Reductions, against LiteRT."""

import pytest

from armpy import Quantization
from support.tflite_builder import assert_matches_litert, options, schema, single_operator
from support.tflite_cases import BLOCK, BYTES, FLAGS, WHOLE, X, case, int8

REDUCTIONS = ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"]


CASES = [
    *(case(kind, X, [0, -1, 2]) for kind in REDUCTIONS),
    *(case(kind, WHOLE, 1, options=options("Reducer", keep_dims=True)) for kind in REDUCTIONS),
    *(case(kind, FLAGS, [1]) for kind in ("REDUCE_ANY", "REDUCE_ALL")),
    case("SUM", X, []),
    case("ARG_MAX", WHOLE // 6, 1, dtype="int64", options=options("ArgMax", output_type=4)),
    case("ARG_MIN", X, [-1], dtype="int32", options=options("ArgMin", output_type=2)),
    *(
        case("CUMSUM", BLOCK, -2, options=options("Cumsum", exclusive=flag, reverse=not flag))
        for flag in (False, True)
    ),
]


QUANTISED = [
    case("MEAN", int8(1, 3, 3, 4), [1, 2], quantization=Quantization(0.02, 1)),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)


@pytest.mark.parametrize("x", [BLOCK, BYTES])
def test_top_k(x):
    model = single_operator("TOPK_V2", x, 3, outputs=2)
    indices = model.graph.tensors[-1]
    indices.type, indices.quantization = schema.TensorType.INT32, None
    assert_matches_litert(model)
