"""Linear algebra, against LiteRT."""

import pytest

from support.tflite_builder import assert_matches_litert, options
from support.tflite_cases import (
    BLOCK,
    BYTES,
    RELU,
    X,
    case,
    fixed,
    int8,
    per_channel,
    quantised_product,
    real,
    sample,
)

CASES = [
    case("FULLY_CONNECTED", X, fixed(real(5, 12)), fixed(real(5))),
    case(
        "FULLY_CONNECTED",
        X,
        fixed(real(5, 4)),
        None,
        options=options("FullyConnected", keep_num_dims=True, fused_activation_function=RELU),
    ),
    case("BATCH_MATMUL", X, real(3, 1, 4, 5)),
    case("BATCH_MATMUL", X, real(5, 3), options=options("BatchMatMul", adj_x=True, adj_y=True)),
    *(
        case("BATCH_MATMUL", x, x, dtype="int32", options=options("BatchMatMul", adj_y=True))
        for x in (int8(2, 3, 4), int8(3, 4).values)
    ),
    *(case("MATRIX_DIAG", x) for x in (BLOCK, BYTES)),
    case("MATRIX_SET_DIAG", BLOCK, sample(3, 4)),
    case("MATRIX_SET_DIAG", sample(4, 2), sample(2)),
]


QUANTISED = [
    quantised_product("FULLY_CONNECTED", int8(3, 8), per_channel(5, 8), None),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


@pytest.mark.parametrize("model", QUANTISED)
def test_a_quantised_result_is_within_a_step_of_litert(model):
    assert_matches_litert(model, steps=1)
