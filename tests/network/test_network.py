import copy
import gc
import pickle
import threading
import weakref

import attrs
import numpy as np
import pytest

import armpy
from armpy import InvalidLayerError, Network, Quantization, TensorInfo, layers
from armpy.backend.single_layer import fold_layer
from armpy.network import rewrite
from support.graphs import kinds, network_of, noise


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.tanh(2 - x) / (abs(x) + 1),
        lambda x: np.where(x > 0, x, noise(4) * x),
        lambda x: x[-1, ::-2, None, 1:],
        lambda x: x[..., 2:0],
        lambda x: x.transpose(2, 0, 1).reshape(-1, 3) @ noise(3, 2),
        lambda x: x.max(1) - x.mean(),
        sum,
    ],
)
def test_tensors_behave_as_arrays(function):
    x = noise(2, 3, 4)
    actual = armpy.load(network_of(function, x.shape), "CpuRef").run(x)["y0"]
    np.testing.assert_allclose(actual, function(x), atol=1e-6, strict=True)


def test_encoding_rounds_ties_away_and_saturates():
    def graph(x):
        stored = x.encoded(TensorInfo((3,), "int8", Quantization(0.5, 1)))
        return stored, stored.decoded()

    outputs = armpy.load(network_of(graph, (3,)), "CpuRef").run([0.25, -0.25, 100])
    assert outputs["y0"].tolist() == [2, 0, 127]
    assert outputs["y1"].tolist() == [0.5, -0.5, 63]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda n, x: n.add_input("x", x.info), "already has an input"),
        (lambda n, x: n.add_input("y", (2,)), "TensorInfo"),
        (lambda n, x: [n.add_output("y", x) for _ in "12"], "already has an output"),
        (lambda n, x: Network().add_output("y", x), "another network"),
        (lambda n, x: x.apply("relu"), "not a layer descriptor"),
        (lambda n, x: n.add_constant([1, []]), "must be an array"),
        (lambda n, x: n.add_output("s", n.add_state("s", [0]) + x), "state 's' holds"),
        (lambda n, x: x[2], "cannot be indexed"),
        (lambda n, x: x[True], "cannot be indexed"),
        (lambda n, x: armpy.optimize(n), "no outputs"),
        (lambda n, x: armpy.optimize("model.onnx"), "takes a Network"),
    ],
)
def test_misuse_is_refused(misuse, message):
    network = Network()
    with pytest.raises(InvalidLayerError, match=message):
        misuse(network, network.add_input("x", TensorInfo((2,))))


def test_constants_are_copied_folded_and_keyed_by_content():
    source = np.float32([1, 2])
    first, second = (Network(fold_layer).add_constant(source) for _ in range(2))
    source[0] = 9
    assert (first + 1).value.tolist() == [2, 3]
    assert (first + 1).constant.key == (second + 1).constant.key != (second + 2).constant.key
    assert not first.network.layers


def test_a_long_chain_of_constants_needs_no_recursion():
    x = Network(fold_layer).add_constant(0)
    for _ in range(1200):
        x = x + 1
    assert len(x.constant.key) == 32
    assert x.value == 1200


def test_one_tensor_keeps_its_network_until_that_is_planned():
    y = -Network().add_input("x", TensorInfo((2,)))
    gc.collect()
    y.network.add_output("y", y)
    assert armpy.load(y.network, ["CpuRef"]).run([1.0, 2.0])["y"].tolist() == [-1, -2]
    with pytest.raises(armpy.LifecycleError, match="keep the Network"):
        y + 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_s_tensors_lead_back_to_it(duplicate):
    twin = duplicate(network_of(lambda x: -x, (2,)))
    [y] = twin.outputs.values()
    assert y.network is twin and y.producer is twin.layers[-1]


def test_a_deep_network_is_freed_at_once_and_on_a_small_stack():
    network = Network(fold_layer)
    network.unpin()
    x, fixed = network.add_input("x", TensorInfo((2,))), network.add_constant(np.float32([1, 2]))
    step = (-x).producer
    for _ in range(5000):
        [x], [fixed] = network.repeat_layer(step, [x]), network.repeat_layer(step, [fixed])
    network.add_output("y", x + fixed)
    held, first = [network], weakref.ref(step)
    del network, x, fixed, step
    usual = threading.stack_size(256 << 10)
    try:
        dropping = threading.Thread(target=held.clear)
        dropping.start()
        dropping.join()
    finally:
        threading.stack_size(usual)
    assert first() is None


def test_a_rewrite_keeps_counts_exact_and_drops_what_is_unused():
    network = network_of(lambda x: x.transpose(1, 0).sum(), (2, 3))
    source, seen = network.inputs["x0"], []

    def skip_transposes(layer, uses):
        seen.append((layer.inputs[0] is source, uses[source]))
        return [source.sum()] if layer.descriptor.kind == "Reduce" else None

    rewrite(network, skip_transposes)
    assert seen == [(True, 1), (False, 1)]
    assert kinds(network) == ["Reduce"]


def test_a_layer_that_the_reference_lacks_runs_on_constants_too():
    @attrs.frozen
    class TwiceDescriptor(armpy.Descriptor):
        def infer(self, inputs):
            return [inputs[0].with_shape(inputs[0].shape)]

    class Twice(armpy.IWorkload):
        def run(self):
            self.outputs[0].array[...] = 2 * self.inputs[0].array

    class Doubler(armpy.TableBackend):
        id = "Doubler"
        workloads = {TwiceDescriptor: Twice}

    weights = np.float32([1, 2])
    network = network_of(lambda x: x + x.network.to_tensor(weights).apply(TwiceDescriptor()), (2,))
    assert armpy.load(network, [Doubler(), "CpuRef"]).run([1, 1])["y0"].tolist() == [3, 5]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x.apply(layers.SplitDescriptor((1, 1))), "2 outputs, so use Network.add_layer"),
        (lambda x: x.apply(layers.SoftmaxDescriptor(), output="int8"), "by a TensorInfo"),
        (lambda x: (x.network.add_output("s", x), x.network.add_state("s", [0])), "before the"),
    ],
)
def test_a_misused_builder_says_what_to_do(build, message):
    with pytest.raises(InvalidLayerError, match=message):
        network_of(build, (2,))
