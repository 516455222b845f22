"""Casting, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from support.onnx_cases import FRACTIONS, LINE, SPECIAL, case, check_node
from support.onnx_models import check_against_onnxruntime, parsed_model

CASES = [
    case("Cast", 13, FRACTIONS * -10, to=TensorProto.INT8),
    case("Cast", 13, SPECIAL, to=TensorProto.BOOL),
    case("CastLike", 15, LINE, np.float16([0])),
]


@pytest.mark.parametrize("node", CASES)
def test_agrees_with_onnxruntime(node):
    check_node(node)


@pytest.mark.parametrize(
    ("small", "saturate"),
    [("FLOAT8E4M3FN", 0), ("FLOAT8E4M3FN", 1), ("FLOAT8E5M2FNUZ", 0), ("INT4", 1)],
)
def test_a_small_type_between_float16_nodes(small, saturate):
    model = parsed_model(
        f"""(float16[n] x) => (float[n] y) {{
            doubled = Add (x, x)
            small = Cast <to = {getattr(TensorProto, small)}, saturate = {saturate}> (doubled)
            y = Cast <to = 1> (small)
        }}""",
        21,
    )
    largest = 3 if small == "INT4" else 32_000
    check_against_onnxruntime(model, {"x": np.float16([-1.3, 0, 0.4, 1.9, largest])})
