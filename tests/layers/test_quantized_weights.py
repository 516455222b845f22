import numpy as np
import pytest

import armpy


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_any_floating_input_takes_quantised_weights(dtype):
    x, weights = np.array([[1, 2]], dtype), np.int8([[4], [-6]])
    infos = [
        armpy.TensorInfo(x.shape, dtype),
        armpy.TensorInfo(weights.shape, "int8", armpy.Quantization(0.5)),
    ]
    layer = armpy.layers.BatchMatMulDescriptor()
    result = armpy.run_layer(layer, x, weights, backend="CpuRef", input_infos=infos)
    assert (result.dtype, result.tolist()) == (dtype, [[-4]])
