from hypothesis import given, settings
from hypothesis import strategies as st

import armpy
from armpy import layers
from support.graphs import assert_planned_equals_unplanned, kinds, network_of, noise
from support.image_layers import IMAGE, RELU, convolve, normalise, pad

ADD = layers.ElementwiseBinaryDescriptor("add")


def test_a_residual_network_is_one_transpose_and_fused_convolutions():
    def resnet(x):
        x = normalise(convolve(pad(x, 0, 0, 1, (0, 1)))).apply(RELU)
        x = x.apply(layers.Pooling2dDescriptor("max", 2, data_layout="nchw"))
        for shortcut in (lambda x: x, lambda x: normalise(convolve(x, window=1))):
            inner = normalise(convolve(x)).apply(RELU)
            x = normalise(convolve(inner)).apply(ADD, shortcut(x)).apply(RELU)
        return x.mean([2, 3], keep_dims=True).reshape(2, 4) @ noise(4, 3)

    network = network_of(resnet, IMAGE)
    assert_planned_equals_unplanned(network)
    plan = armpy.optimize(network, "CpuRef")
    assert kinds(plan.stages[0].network)[:8] == ["Transpose", "Fused", "Pooling2d", *["Fused"] * 5]
    assert [each.kind for each in plan.placement] == [
        *["Transpose", "Convolution2d", "Pooling2d"],
        *["Convolution2d"] * 5,
        *["Reduce", "Reshape", "BatchMatMul"],
    ]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 3), min_size=2, max_size=4), st.data())
def test_random_graphs_keep_their_results(shape, data):
    def graph(x):
        tensors = [x]
        for _ in range(8):
            x = data.draw(st.sampled_from(tensors[-3:]))
            x = x.transpose(*data.draw(st.permutations(range(x.rank))))
            axis = data.draw(st.integers(-x.rank, x.rank - 1))
            twin = next((each for each in tensors if each.shape == x.shape), x)
            choices = [
                x + twin,
                x - x.max([axis], keep_dims=True),
                x.sum([axis], keep_dims=x.rank == 2),
                x.apply(layers.ConcatDescriptor(axis), twin),
                x.apply(layers.SoftmaxDescriptor(axis=axis)),
                x * noise(*x.shape[axis:]),
                x.reshape(x.shape[0], -1),
                x[::-1, None],
                normalise(x),
                normalise(x @ noise(x.shape[-1], 2), "nhwc"),
            ]
            tensors.append(data.draw(st.sampled_from(choices)))
        return tuple(tensors[-3:])

    assert_planned_equals_unplanned(network_of(graph, shape))
