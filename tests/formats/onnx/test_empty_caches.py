"""The plan for a decoder's first, empty cache."""

import numpy as np
import pytest

from support.decoding import check_decoding
from support.free_models import plan_count
from support.onnx_models import check_against_onnxruntime, parsed_model


@pytest.mark.long
@pytest.mark.opencl
@pytest.mark.parametrize("name", ["llama_builder_fp32", "llama_torch_fp32"])
def test_it_serves_the_steps_too(decoders, name):
    session = check_decoding(decoders / f"{name}.onnx", "GpuAcc", lengths=(5, 1, 3))
    assert plan_count(session) == 1


def test_a_layer_that_treats_an_empty_axis_apart_still_gets_both_cases_right():
    model = parsed_model("""
        (float[1, n, 2] past, float[1, 1, 2] new) => (float[1, 1, 2] y, float[1, n, 2] z) {
            most = ReduceMax <axes = [1]> (past)
            y = Max(most, new)
            z = Softmax <axis = 1> (past)
        }""")
    new = np.float32([[[3, -1]]])
    pasts = (np.arange(2 * n, dtype=np.float32).reshape(1, n, 2) for n in (0, 3, 1, 0))
    check_against_onnxruntime(model, *({"past": each, "new": new} for each in pasts))
