import math

import pytest

from armpy import InvalidLayerError, layers


@pytest.mark.parametrize(
    ("layer", "beta", "message"),
    [
        (layers.SoftmaxDescriptor, math.nan, "must be finite"),
        (layers.LogSoftmaxDescriptor, math.inf, "must be finite"),
        pytest.param(layers.SoftmaxDescriptor, 10**400, "beta cannot be", id="beyond-floats"),
    ],
)
def test_beta_must_be_a_finite_float(layer, beta, message):
    with pytest.raises(InvalidLayerError, match=message):
        layer(beta)
