"""Large models and tensors work or are refused, and what a process remembers is bounded."""

import gc
import sys

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.runtime import session as session_module
from support import onnx_models
from support.free_models import free_session, plan_count

X = np.float32([[1, 2], [3, 4]])


def network_of(build, shape, dtype="float32"):
    network = armpy.Network()
    network.add_output("y", build(network.add_input("x", armpy.TensorInfo(shape, dtype))))
    return network


def free_sized(backend):
    node = onnx_models.helper.make_node("Neg", ["x"], ["y"])
    graph = onnx_models.make_graph([node], [onnx_models.value_info("x", ["n"])])
    return onnx_models.load(onnx_models.make_model(graph), backend)


def test_a_chain_may_be_longer_than_the_recursion_limit():
    def chain(x):
        for _ in range(2 * (sys.getrecursionlimit() // 2 + 1)):
            x = -x
        return x

    session = armpy.load(network_of(chain, X.shape), backends=["CpuRef"])
    np.testing.assert_array_equal(session.run(X)["y"], X)


@pytest.mark.parametrize(
    "layer",
    [
        layers.Pooling2dDescriptor("max", window=2, stride=2**14, padding=[(2**14, 2**14)] * 2),
        layers.Convolution2dDescriptor(stride=2**29, padding=[(2**29, 0)] * 2),
    ],
)
def test_padding_counts_towards_the_size_limit(layer):
    weights = [np.ones((2, 2, 2, 2), np.float32)] if "Conv" in layer.kind else []
    with pytest.raises(armpy.InvalidLayerError, match="above the limit"):
        network_of(lambda x: x.apply(layer, *weights), (1, 4, 4, 2))


@pytest.mark.parametrize("field", ["stride", "dilation"])
def test_a_step_fits_32_bits(field):
    with pytest.raises(armpy.InvalidLayerError, match="at most"):
        layers.Convolution2dDescriptor(**{field: 2**32 + 1})


def test_the_device_leaves_its_offsets_room(backend):
    network = network_of(lambda x: -x, (2**30 + 1,), "int8")
    if backend == "CpuRef":
        assert armpy.optimize(network, backends=[backend]).stages
    else:
        with pytest.raises(armpy.UnsupportedError, match="more than 1,073,741,824 elements"):
            armpy.optimize(network, backends=[backend])


def test_a_session_forgets_its_oldest_requests(monkeypatch):
    monkeypatch.setattr(session_module, "KEPT_REQUESTS", 10)
    session = free_session(lambda x: x * int(x.size), ("n",), backends=armpy.get_backend("CpuRef"))
    for size in range(2, 30):
        session.run(np.ones(1, np.float32))
        session.run(np.ones(size, np.float32))
    kept = [request.shapes["x0"][0] for request in session._planned()[1][None]]
    assert (kept, plan_count(session)) == ([1, *range(21, 30)], 16)


@pytest.mark.slow
def test_runs_and_loads_leave_nothing_behind(backend):
    def objects_after(cycles):
        for _ in range(cycles):
            with free_sized(backend) as session:
                for _ in range(100):
                    session.run(X[0])
        gc.collect()
        return len(gc.get_objects())

    settled = objects_after(5)
    assert objects_after(200) - settled < 100
