import numpy as np
import pytest

import armpy
from armpy import InvalidLayerError, Quantization, TensorInfo, layers


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_any_floating_input_takes_quantised_weights(dtype):
    x, weights = np.array([[1, 2]], dtype), np.int8([[4], [-6]])
    infos = [
        armpy.TensorInfo(x.shape, dtype),
        armpy.TensorInfo(weights.shape, "int8", armpy.Quantization(0.5)),
    ]
    layer = layers.BatchMatMulDescriptor()
    result = armpy.run_layer(layer, x, weights, backend="CpuRef", input_infos=infos)
    assert (result.dtype, result.tolist()) == (dtype, [[-4]])


def test_wide_integers_are_not_multiplied_with_quantised_ones():
    infos = [TensorInfo((1, 1), "int32"), TensorInfo((1, 1), "int32", Quantization(0.5))]
    with pytest.raises(InvalidLayerError, match="quantised int32"):
        layers.BatchMatMulDescriptor().resolve_outputs(infos)
