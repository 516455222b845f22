import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_reference import ReferenceBackend
from support.graphs import assert_planned_equals_unplanned, kinds, network_of, noise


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


def test_fusion_adds_no_reshape_where_none_can_run():
    class Bare(ReferenceBackend):
        workloads = {
            layers.ElementwiseDescriptor: ReferenceBackend.workloads[layers.ElementwiseDescriptor]
        }

        def create_memory_manager(self):
            return None

    assert_planned_equals_unplanned(network_of(lambda x: -x + noise(1, 3), (3,)), [Bare()])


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


def joined(*parts):
    return parts[0].apply(layers.ConcatDescriptor(-1), *parts[1:])


def test_a_quantisation_moves_in_front_of_a_join_and_a_shuffle():
    def graph(x):
        shuffled = joined(x @ noise(4, 4), x * 9).apply(layers.ChannelShuffleDescriptor(2))
        return (shuffled * np.float32([[3]])).cast("int8")

    assert sorted(planned(graph, (3, 4))) == ["ChannelShuffle", "Concat", "Elementwise", "Fused"]


def test_a_quantisation_moves_in_front_of_an_enlargement_and_of_a_join_with_a_shared_tensor():
    def graph(x, y):
        return (joined(x.take([0, 0, 1, 1]), y, y) * 9).cast("int8")

    network = network_of(graph, (2, 3), (4, 1))
    assert_planned_equals_unplanned(network)
    [stage] = armpy.optimize(network, "CpuRef").stages
    assert kinds(stage.network).count("Elementwise") == 2
    assert {layer.outputs[0].dtype for layer in stage.network.layers} == {armpy.DataType.INT8}


@pytest.mark.parametrize(
    "graph",
    [
        lambda x: joined(-x, x * 9).cast("float64"),
        lambda x: abs(joined(-x, x)),
        lambda x: abs((-x)[:1]),
        lambda x: x[:1].cast("int8"),
        lambda x: joined(-x, x * 9) + noise(8),
    ],
    ids=["widening", "nothing to fuse into", "after a small slice", "narrowing that", "by channel"],
)
def test_an_elementwise_layer_stays_behind_a_copy(graph):
    assert planned(graph, (3, 4))[-1] == "Elementwise"
