"""A residual whose channels are padded with zeros is read where it lies."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.formats.model import Request
from armpy.optimizer.plan import plan_network
from support.free_models import FunctionModel
from support.graphs import kinds, network_of, noise


def block(x, padding=(0, 17), value=0):
    weights = noise(x.shape[-1] + sum(padding), 1, 1, x.shape[-1])
    residual = x.apply(layers.PadDescriptor(((0, 0), (0, 0), (0, 0), padding), value=value))
    return x.apply(layers.Convolution2dDescriptor(), weights) + residual


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"schedule": "gpu", "target": "portable128"}, marks=pytest.mark.long),
        pytest.param({"precision": "float16"}, marks=pytest.mark.slow),
    ],
)
def test_the_missing_channels_are_zeros_whatever_the_next_pixel_holds(opencl, options):
    x = noise(2, 3, 5, 21)
    x[0, 1, 2] = np.nan
    plan = armpy.optimize(network_of(block, x.shape), [opencl], {opencl: options})
    assert "Concat" not in kinds(plan.stages[0].network)
    expected = x.astype(np.float64) @ noise(38, 1, 1, 21).reshape(38, 21).T
    expected[..., :21] += x
    tolerance = 2e-2 if "precision" in options else 1e-5
    np.testing.assert_allclose(armpy.load(plan).run(x)["y0"], expected, 0, tolerance)


def test_free_sizes_need_no_copy_either(opencl):
    network = FunctionModel(block, ("n", "h", "w", 21)).trace(Request({"x0": (1, 3, 5, 21)}))
    [stage] = plan_network(network, [armpy.get_backend(opencl)], {}).stages
    assert "Concat" not in kinds(stage.network)


@pytest.mark.parametrize(
    ("channels", "fields"),
    [(21, {"value": 1}), (21, {"value": -0.0}), (21, {"padding": (3, 14)}), (1, {})],
)
def test_other_padding_is_copied(opencl, channels, fields):
    network = network_of(lambda x: block(x, **fields), (1, 3, 5, channels))
    assert "Concat" in kinds(armpy.optimize(network, [opencl]).stages[0].network)
