import math

import numpy as np

import armpy
from armpy import Quantization, TensorInfo, layers


def test_a_quantised_clamp_without_a_number_for_a_bound_gives_zero():
    info = TensorInfo((2,), "int8", Quantization(0.5))
    layer = layers.ActivationDescriptor("bounded_relu", math.nan)
    result = armpy.run_layer(layer, np.int8([-3, 9]), backend="CpuRef", input_infos=[info])
    assert result.tolist() == [0, 0]
