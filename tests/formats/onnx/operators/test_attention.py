"""ONNX's own Attention and TensorScatter. ONNX's node tests cover their attributes."""

import numpy as np
import pytest

from support.graphs import noise
from support.onnx_cases import case, case_model, check_node
from support.onnx_models import check_against_onnxruntime, parsed_model
from support.request_series import plans_of

QUERY, KEYS, VALUES = (2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6)
PAST = (2, 2, 4, 8), (2, 2, 4, 6)
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}
CASES = [
    case("Attention", 23, QUERY, KEYS, VALUES, noise(3, 5) > -1, scale=0.2),
    case("Attention", 23, QUERY, KEYS, VALUES, is_causal=1, softcap=1.5),
    case("Attention", 23, (2, 5, 32), (2, 5, 16), (2, 5, 12), (5, 9), *PAST, **HEADS, outputs=3),
    case("Attention", 24, QUERY, KEYS, VALUES, None, None, None, np.int64([5, 3])),
    case("Attention", 23, QUERY, KEYS, VALUES, (3, 9), *PAST, outputs=4, qk_matmul_output_mode=3),
    case("TensorScatter", 24, (2, 5, 3, 2), (2, 2, 3, 2), np.int64([3, 1]), axis=1),
    case(
        "TensorScatter", 24, (2, 3, 2, 5), (2, 3, 2, 3), np.int64([4, 6]), axis=3, mode="circular"
    ),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


def test_keys_beyond_their_lengths_do_not_reach_the_result():
    model, inputs = case_model(
        case("Attention", 24, QUERY, KEYS, VALUES, *[None] * 3, np.int64([4, 2]))
    )
    session = check_against_onnxruntime(model, inputs)
    expected = session.run(inputs)["y0"]
    for name in ("x1", "x2"):
        inputs[name][0, :, 4:] = inputs[name][1, :, 2:] = np.nan
    np.testing.assert_array_equal(session.run(inputs)["y0"], expected)


def test_one_plan_decodes_with_a_cache_of_any_length():
    model = parsed_model(
        """(float[b, n, 16] x, float[b, 2, p, 8] k, bool[n, t] mask)
        => (float[b, n, 16] y, float[b, 2, t, 8] keys, float[b, 2, t, 8] values) {
        y, keys, values = Attention <is_causal = 1, q_num_heads = 2, kv_num_heads = 2>
            (x, x, x, mask, k, k)
    }""",
        opset=24,
    )
    steps = [
        {"x": noise(b, n, 16), "k": noise(b, 2, p, 8), "mask": noise(n, n + p) > -1}
        for b, n, p in ((1, 5, 3), (1, 1, 8), (2, 2, 30))
    ]
    assert len(plans_of(check_against_onnxruntime(model, *steps))) == 1
