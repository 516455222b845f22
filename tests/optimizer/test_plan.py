import pytest

import armpy
from armpy import layers
from support.backends import Remote, SoftmaxOnly
from support.graphs import assert_planned_equals_unplanned, kinds, network_of, noise

SOFTMAX = layers.SoftmaxDescriptor()


def test_data_is_copied_only_at_the_boundaries_and_the_fallback_is_told(caplog):
    network = network_of(lambda x: (x * 2).apply(SOFTMAX).apply(SOFTMAX).reshape(6) + 1, (2, 3))
    remote = Remote()
    plan = armpy.optimize(network, [remote, "CpuRef"])
    assert [stage.backend.id for stage in plan.stages] == ["CpuRef", "Remote", "CpuRef"]
    assert plan.placement[0].reason == "Remote: it has no workload for Elementwise"
    assert [each.backend for each in plan.placement if not each.reason] == ["Remote"] * 2
    assert ["fall back" in message for message in caplog.messages] == [True]
    assert_planned_equals_unplanned(network, [remote, "CpuRef"])
    assert remote.copies == ["in", "out"]


def test_a_tensor_may_skip_a_stage(backend):
    network = network_of(lambda x: ((y := x + 1).apply(SOFTMAX) + y, y), (2, 3))
    assert_planned_equals_unplanned(network, [Remote(), backend])


def test_a_backend_with_arenas_needs_no_reshape_workload():
    network = network_of(lambda x: x.reshape(3, 2).apply(SOFTMAX).reshape(6), (2, 3))
    assert_planned_equals_unplanned(network, [SoftmaxOnly()])
    with pytest.raises(armpy.UnsupportedError, match="Reshape"):
        armpy.optimize(network, [Remote()])


def test_every_refused_layer_is_listed_at_once():
    network = network_of(lambda x: (x @ noise(3, 3)).apply(SOFTMAX).sum(), (2, 3))
    with pytest.raises(armpy.UnsupportedError, match=r"(?s)on SoftmaxOnly.*BatchMatMul.*Reduce"):
        armpy.optimize(network, [SoftmaxOnly()])


def test_optimizing_leaves_the_network_alone():
    network = network_of(lambda x: x.transpose(1, 0).transpose(1, 0) + 1, (2, 3))
    armpy.optimize(network, "CpuRef")
    assert kinds(network) == ["Transpose", "Transpose", "Elementwise"]
    assert all(layer.placement is None for layer in network.layers)
