"""Elementwise layers on a device whose division is as inexact as OpenCL allows."""

import re

import numpy as np

import armpy
from armpy import layers

RANDOM = np.random.default_rng(0)


def test_rounded_quotients_are_right_where_division_is_two_ulp_off(gpu, monkeypatch):
    gpu = gpu.forcing({}, checks=False)  # the checks' kernels do not divide
    build = gpu.device.programs.get

    def get(source):
        inexact, count = re.subn(r"= (.+ / v\d+);", r"= as_float4(as_int4(\1) - 2);", source)
        assert count
        return build(inexact)

    monkeypatch.setattr(gpu.device.programs, "get", get)
    b = RANDOM.uniform(-9, 9, (500, 1)).astype(np.float32)
    b[:100] = np.ceil(np.abs(b[:100]))
    a = b * np.arange(1, 401, dtype=np.float32) / 2
    layer = layers.ElementwiseDescriptor(lambda a, b: np.rint(a / b) + 1000 * (a // b))
    result = armpy.run_layer(layer, a, b, backend=gpu)
    np.testing.assert_array_equal(result, np.rint(a / b) + 1000 * np.floor(a / b))
