import numpy as np
import pytest

import armpy
from armpy import TensorInfo, layers
from armpy.backend.handles import HostMemory
from armpy.optimizer.memory import plan_memory
from armpy_reference import ReferenceBackend
from support.backends import Remote, SoftmaxOnly
from support.graphs import assert_planned_equals_unplanned, kinds, network_of, noise

SOFTMAX = layers.SoftmaxDescriptor()


def planned(function, *inputs):
    network = network_of(function, *inputs)
    assert_planned_equals_unplanned(network)
    return kinds(armpy.optimize(network, "CpuRef").stages[0].network)


def test_a_product_takes_bias_residual_and_a_branching_activation():
    def graph(x):
        y = x.apply(layers.FullyConnectedDescriptor(), noise(4, 4), noise(4)) + x
        return y * y.apply(layers.ActivationDescriptor("sigmoid"))

    assert planned(graph, (3, 4)) == ["Fused"]


def test_fusion_reaches_through_a_reshape():
    left = planned(lambda x: (x @ noise(4, 2)).reshape(2, 3, 2) + noise(2), (6, 4))
    assert left == ["Fused", "Reshape"]


def test_fusion_keeps_casts():
    assert planned(lambda x: (x * 9).cast("int8").cast("float32") / 2, (8,)) == ["Elementwise"]


def test_a_result_that_is_shared_or_broadcast_is_not_fused():
    apart = ["BatchMatMul", "Elementwise"]
    assert planned(lambda x: ((y := x @ noise(2, 2)), y + 1), (2, 2)) == apart
    assert planned(lambda x: x @ noise(2, 2) + noise(3, 2, 2), (2, 2)) == apart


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


def test_fusion_adds_no_reshape_where_none_can_run():
    class Bare(ReferenceBackend):
        workloads = {
            layers.ElementwiseDescriptor: ReferenceBackend.workloads[layers.ElementwiseDescriptor]
        }

        def create_memory_manager(self):
            return None

    assert_planned_equals_unplanned(network_of(lambda x: -x + noise(1, 3), (3,)), [Bare()])


def test_every_refused_layer_is_listed_at_once():
    network = network_of(lambda x: (x @ noise(3, 3)).apply(SOFTMAX).sum(), (2, 3))
    with pytest.raises(armpy.UnsupportedError, match=r"(?s)on SoftmaxOnly.*BatchMatMul.*Reduce"):
        armpy.optimize(network, [SoftmaxOnly()])


def test_optimizing_leaves_the_network_alone():
    network = network_of(lambda x: x.transpose(1, 0).transpose(1, 0) + 1, (2, 3))
    armpy.optimize(network, "CpuRef")
    assert kinds(network) == ["Transpose", "Transpose", "Elementwise"]
    assert all(layer.placement is None for layer in network.layers)


def test_a_chain_needs_room_for_two_tensors():
    def chain(x):
        for _ in range(9):
            x = (x.reshape(8, 32) @ noise(32, 32)).reshape(256)
        return x

    assert armpy.optimize(network_of(chain, (256,)), "CpuRef").arena_bytes == 2 * 1024


@pytest.mark.parametrize("largest_arena", [1 << 40, 512])
def test_live_tensors_never_overlap(largest_arena):
    random = np.random.default_rng(0)

    def graph(x):
        tensors = [x]
        for _ in range(60):
            a, b = (tensors[i] for i in random.integers(len(tensors), size=2))
            tensors.append(a.apply(layers.ConcatDescriptor(), b)[: random.integers(1, 100)])
        return tuple(tensors[-12:])

    network, manager = network_of(graph, TensorInfo((20,))), HostMemory()
    network.prune()
    manager.largest_arena = largest_arena
    layout = plan_memory(network, manager)
    arenas = [np.full(size, -1) for size in layout.arenas]
    tags = {tensor: tag for tag, tensor in enumerate(layout.places)}

    def memory(tensor):
        arena, offset = layout.places[tensor]
        assert offset % manager.alignment == 0
        assert offset == 0 or offset + tensor.info.nbytes <= largest_arena
        return arenas[arena][offset : offset + tensor.info.nbytes]

    steps = [([], network.inputs.values()), *((x.inputs, x.outputs) for x in network.layers)]
    for reads, writes in [*steps, (network.outputs.values(), [])]:
        for tensor in writes:
            memory(tensor)[:] = tags[tensor]
        assert all(memory(x).tolist() == [tags[x]] * x.info.nbytes for x in reads)


def test_a_product_that_a_backend_takes_with_its_bias_keeps_it():
    class WithBias(armpy.IWorkload):
        def run(self):
            x, weights, *bias = (each.array for each in self.inputs)
            self.outputs[0].array[...] = x @ weights + sum(bias)

    class Biased(ReferenceBackend):
        id = "Biased"
        workloads = {**ReferenceBackend.workloads, layers.BatchMatMulDescriptor: WithBias}

    weights, bias = np.float32([[2]]), np.float32([10])
    network = network_of(lambda x: -x.apply(layers.BatchMatMulDescriptor(), weights, bias), (1, 1))
    assert armpy.load(network, Biased()).run(np.float32([[3]]))["y0"].tolist() == [[-16]]
