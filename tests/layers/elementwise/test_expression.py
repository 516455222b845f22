import numpy as np
import pytest

import armpy
from armpy.layers import ElementwiseDescriptor


def test_a_lambda_reads_like_numpy():
    def formula(a):
        return np.log2(+a) + np.log10(a) + np.exp2(a.astype(np.int32))

    x = np.float32([0.5, 2.5, 8])
    result = armpy.run_layer(ElementwiseDescriptor(formula), x, backend="CpuRef")
    np.testing.assert_allclose(result, formula(x), rtol=1e-6)
    rounded = armpy.run_layer(ElementwiseDescriptor(lambda a: round(a)), x, backend="CpuRef")
    assert rounded.tolist() == [0, 2, 8]


def test_a_lambda_must_show_how_many_inputs_it_has():
    with pytest.raises(armpy.InvalidLayerError, match="name each input"):
        ElementwiseDescriptor(lambda *inputs: inputs[0] + inputs[1])
