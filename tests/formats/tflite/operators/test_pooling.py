"""Pooling, against LiteRT."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

import armpy
from armpy import Quantization
from support.shared_models import assert_outputs_match
from support.tflite_builder import assert_matches_litert
from support.tflite_cases import IMAGE, SAME, VALID, case, custom, int8, sample, window

CASES = [
    *(
        case(
            kind,
            IMAGE,
            options=window("Pool2D", (2, 1), padding=padding, filter_height=3, filter_width=2),
        )
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ),
    *(
        case(
            kind,
            int8(1, 6, 6, 2),
            options=window("Pool2D", filter_height=2, filter_width=2),
            quantization=Quantization(0.06, 3),
        )
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
    ),
]


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_matches_litert(model)


def test_mediapipe_unpooling_keeps_only_each_maximum():
    x, raw = sample(1, 4, 6, 2), struct.pack("<10i", 1, 3, 2, 3, 2, *[0] * 5)
    model = custom("MaxPoolingWithArgmax2D", raw, x, shapes=[(), ()])
    y = model.tensor(name="y")
    model.operator("MaxUnpooling2D", model.graph.outputs, [y], custom_options=raw)
    found = armpy.load(model.finish(y), backends=["CpuRef"]).run(x.values)["y"]
    windows = x.values.reshape(2, 2, 2, 3, 2)
    wanted = np.where(windows == windows.max((1, 3), keepdims=True), windows, 0)
    np.testing.assert_array_equal(found, wanted.reshape(1, 4, 6, 2))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("kind", ["MaxPool3D", "AveragePool3D"])
def test_pooling_3d(kind, padding):
    """LiteRT's wheel lacks these, so the answer is worked out window by window."""
    x, pool = sample(1, 4, 5, 3, 2), np.max if kind == "MaxPool3D" else np.mean
    settings = {"ksize": [1, 2, 2, 1, 1], "strides": [1, 2, 2, 2, 1], "padding": padding}
    model = custom(kind, flexbuffers.Dumps({**settings, "data_format": "NDHWC"}), x)
    wanted = np.empty((1, 2, 3 if padding == "SAME" else 2, 2, 2), np.float32)
    for d, h, w in np.ndindex(wanted.shape[1:4]):
        wanted[0, d, h, w] = pool(x.values[0, 2 * d : 2 * d + 2, 2 * h : 2 * h + 2, 2 * w], (0, 1))
    found = armpy.load(model.finish(), backends=["CpuRef"]).run(x.values)
    assert_outputs_match(found, {"t1": wanted}, 1e-6)
