"""Legal but extreme layers, and fields that no arithmetic can use."""

import math

import numpy as np
import pytest

from armpy import InvalidLayerError, Quantization, TensorInfo, layers, run_layer


def run(layer, *arrays, **infos):
    return run_layer(layer, *arrays, backend="CpuRef", **infos)


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_a_long_axis_that_keeps_its_size_keeps_its_values(coordinates):
    x = np.arange(5000, dtype=np.float32).reshape(-1, 1)
    layer = layers.ResizeDescriptor((5000, 2), "nearest", coordinates, axes=(0, 1), scales=(1, 2))
    np.testing.assert_array_equal(run(layer, x), x.repeat(2, 1))


def test_narrow_lengths_end_a_long_sequence():
    layer = layers.UnidirectionalSequenceLstmDescriptor(lengths_enabled=True)
    weights = ones(4, 1), ones(4, 1), ones(4)
    *_, sequence = run(layer, ones(1, 130, 1), ones(1, 1), ones(1, 1), *weights, np.int8([2]))
    assert np.flatnonzero(sequence).tolist() == [0, 1]


def test_the_divisor_of_a_huge_window_is_not_counted_cell_by_cell():
    size = 2**20
    layer = layers.Pooling2dDescriptor("average", (1, size), padding=((0, 0), (size - 1, 0)))
    counts = layer._divisors((1, size), (1, size))
    np.testing.assert_array_equal(counts.ravel(), np.arange(size) + 1)


def test_a_quantised_clamp_without_a_number_for_a_bound_gives_zero():
    info = TensorInfo((2,), "int8", Quantization(0.5))
    layer = layers.ActivationDescriptor("bounded_relu", math.nan)
    assert run(layer, np.int8([-3, 9]), input_infos=[info]).tolist() == [0, 0]


TINY_SCALE = layers.ResizeDescriptor((1,), "linear", axes=(0,), scales=(1e-30,), antialias=True)
HUGE_STRIDE = layers.TransposeConvolution2dDescriptor(2**30)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: run(TINY_SCALE, ones(4)), "leaves nothing"),
        (lambda: run(HUGE_STRIDE, ones(1, 1, 1, 1), ones(1, 1, 1, 1)), "with stride .* limit"),
        (lambda: layers.ResizeDescriptor((1,), cubic_coefficient=math.inf), "must be finite"),
        (lambda: layers.SoftmaxDescriptor(math.nan), "must be finite"),
        (lambda: layers.LogSoftmaxDescriptor(math.inf), "must be finite"),
        (lambda: layers.SoftmaxDescriptor(10**400), "beta cannot be"),
        (lambda: layers.ConstantDescriptor.of([[1], [1, 2]]), "must be an array"),
    ],
)
def test_what_cannot_be_computed_is_refused(attempt, message):
    with pytest.raises(InvalidLayerError, match=message):
        attempt()


def test_wide_integers_are_not_multiplied_with_quantised_ones():
    infos = [TensorInfo((1, 1), "int32"), TensorInfo((1, 1), "int32", Quantization(0.5))]
    with pytest.raises(InvalidLayerError, match="quantised int32"):
        layers.BatchMatMulDescriptor().resolve_outputs(infos)
