import numpy as np
import pytest

from armpy import layers
from armpy.backend.single_layer import fold_layer
from armpy.optimizer.passes.order import simplify
from support.graphs import assert_planned_equals_unplanned, network_of, noise, simplified


def pointwise(x, filters=3, **fields):
    layer = layers.Convolution2dDescriptor(**fields)
    channels_first = fields.get("data_layout") == "nchw"
    shape = (x.shape[1], 1, 1) if channels_first else (1, 1, x.shape[-1])
    return x.apply(layer, noise(filters, *shape), noise(filters))


def enlarged(x, size=(6, 8), method="linear", **fields):
    return x.apply(layers.ResizeDescriptor(size, method, **fields))


def joined(first, *others, axis=3):
    return first.apply(layers.ConcatDescriptor(axis), *others)


def convolved_shapes(function, *shapes):
    """The input shape of each convolution after the passes, which must keep the results."""
    network = network_of(function, *shapes)
    assert_planned_equals_unplanned(network)
    network = network.copy(fold_layer)
    simplify(network)
    return [x.inputs[0].shape for x in network.layers if x.descriptor.kind == "Convolution2d"]


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_the_convolution_reads_the_small_image(method):
    found = convolved_shapes(lambda x: pointwise(enlarged(x, method=method)), (2, 3, 4, 5))
    assert found == [(2, 3, 4, 5)]


def test_the_bias_is_added_to_the_small_image():
    assert simplified(lambda x: pointwise(enlarged(x)), (2, 3, 4, 5)) == ["Convolution2d", "Resize"]


def test_a_resize_that_names_every_axis_of_a_channels_first_image():
    def build(x):
        x = pointwise(x, filters=5, data_layout="nchw")
        large = enlarged(
            x, (2, 5, 6, 8), axes=(0, 1, 2, 3), scales=(1, 1, 2.2, 2), data_layout="nchw"
        )
        return pointwise(large, data_layout="nchw")

    assert convolved_shapes(build, (2, 2, 3, 4)) == [(2, 3, 4, 2), (2, 3, 4, 5)]


def test_a_pyramid_is_split_and_its_other_parts_stay_together():
    def build(pooled, half, a, b):
        return pointwise(joined(a, enlarged(pooled), b, enlarged(half)))

    shapes = (2, 1, 1, 4), (2, 3, 4, 5), (2, 6, 8, 2), (2, 6, 8, 7)
    assert convolved_shapes(build, *shapes) == [(2, 6, 8, 9), *shapes[:2]]


def test_a_lone_pixel_is_still_enlarged():
    assert convolved_shapes(lambda x: pointwise(enlarged(x)), (2, 1, 1, 5)) == [(2, 1, 1, 5)]


CROP = {"coordinates": "tf_crop_and_resize", "regions": ((-1, 2),) * 2, "outside_value": 7}
KEPT = {
    "more filters": lambda x: pointwise(enlarged(x), filters=6),
    "stride": lambda x: pointwise(enlarged(x), stride=2),
    "padding": lambda x: pointwise(enlarged(x), padding=1),
    "little growth": lambda x: pointwise(enlarged(x, (6, 5))),
    "filled border": lambda x: pointwise(enlarged(x, **CROP)),
    "channels resized": lambda x: pointwise(enlarged(x, (6, 8, 10), axes=(1, 2, 3))),
    "joined rows": lambda x: pointwise(joined(enlarged(x), enlarged(-x), axis=1)),
    "second reader": lambda x: (pointwise(large := enlarged(x)), large.map(np.abs)),
}


@pytest.mark.parametrize("name", KEPT)
def test_the_order_stays(name):
    [shape] = convolved_shapes(KEPT[name], (2, 3, 4, 5))
    assert shape[1] >= 6


def test_a_joined_image_that_is_also_an_output_stays():
    def build(x, rest):
        return pointwise(whole := joined(enlarged(x), rest)), whole

    assert convolved_shapes(build, (2, 3, 4, 5), (2, 6, 8, 1)) == [(2, 6, 8, 6)]


def test_a_part_may_have_no_channels():
    found = convolved_shapes(
        lambda x, rest: pointwise(joined(rest, enlarged(x), enlarged(-x))),
        (2, 1, 1, 5),
        (2, 6, 8, 0),
    )
    assert found == [(2, 6, 8, 0), (2, 1, 1, 5), (2, 1, 1, 5)]
