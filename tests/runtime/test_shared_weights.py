"""Plans for several sizes share one copy of the weights."""

import numpy as np
import pytest

import armpy
from armpy import DataType, TensorSpec, layers
from armpy.formats import Model
from armpy.network import Constant
from armpy.runtime.drivers import Resources
from armpy.runtime.stages import WeightCache
from support.graphs import noise


class Product(Model):
    def __init__(self, layer, weights):
        self.layer, self.weights = layer, Constant.of(weights)
        self.inputs = {"x": TensorSpec(("batch", "height", "width", 64), DataType.FLOAT32)}
        self.outputs = {"y": TensorSpec(None, DataType.FLOAT32)}

    def build(self, network, inputs):
        weights = network.share_constant(self.weights, armpy.TensorInfo(self.weights.value.shape))
        network.add_output("y", inputs["x"].apply(self.layer, weights))


@pytest.fixture
def handles(monkeypatch):
    """Every weight handle of a session's plans, by identity. A driver's checks have their own."""
    found, caches, handle_for = {}, [], WeightCache.handle_for

    def noting(self, *arguments):
        handle = handle_for(self, *arguments)
        return found.setdefault(id(handle), handle) if self in caches else handle

    def create(*arguments):
        caches.append((resources := Resources(*arguments)).weights)
        return resources

    monkeypatch.setattr(WeightCache, "handle_for", noting)
    monkeypatch.setattr("armpy.runtime.engine.Resources", create)
    return found


def run_sizes(model, backend, sizes, **options):
    session = armpy.Session(model, [armpy.get_backend(backend, options)])
    for batch, side in sizes:
        x = noise(batch, side, side, 64)
        expected = armpy.run_layer(model.layer, x, model.weights.value, backend="CpuRef")
        np.testing.assert_allclose(session.run(x)["y"], expected, atol=1e-4 * abs(expected).max())


CONVOLUTION = Product(layers.Convolution2dDescriptor(padding=1), noise(64, 3, 3, 64))


def test_a_matrix_is_stored_once(backend, handles):
    run_sizes(Product(layers.BatchMatMulDescriptor(), noise(64, 48)), backend, [(1, 1), (3, 20)])
    assert len(handles) == 1


@pytest.mark.parametrize("first", [(1, 2), (1, 8), (2, 40)])
def test_filters_are_stored_once(backend, handles, first):
    """Alone, these sizes would get the direct form and each of GpuAcc's Winograd tiles."""
    run_sizes(CONVOLUTION, backend, [first])
    for_one_size = len(handles)
    handles.clear()
    run_sizes(CONVOLUTION, backend, [first, (1, 2), (1, 8), (2, 40)])
    assert len(handles) == for_one_size > 0
