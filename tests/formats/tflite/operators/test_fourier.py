"""The Fourier transform and complex tensors, against LiteRT."""

import numpy as np
import pytest

import armpy
from support.tflite_builder import ModelBuilder, options, run_litert, single_operator
from support.tflite_cases import X, case, real

Z = (X + 1j * real(2, 3, 4, seed=2)).astype(np.complex64)
EXTREMES = np.complex64([3e30 + 4e30j, 3e-30 - 4e-30j, 0, 1e38j])

CASES = [
    case("RFFT2D", real(3, 1, 16), [1, 16], dtype="complex64"),
    case("RFFT2D", real(2, 5, 11), [4, 16], dtype="complex64"),
    case("RFFT2D", real(3, 20), [8, 8], dtype="complex64"),
    *(case(kind, Z, dtype="float32") for kind in ("REAL", "IMAG", "COMPLEX_ABS", "CAST")),
    case("CAST", X, dtype="complex64"),
    case("MUL", Z, Z[0], options=options("Mul")),
    case("RESHAPE", Z, [4, 6]),
    case("TRANSPOSE", Z, [2, 0, 1]),
]


def assert_close(model, backend="CpuRef", feeds=None):
    content, feeds = model.finish(), feeds or model.feeds
    actual = armpy.load(content, backend).run(feeds)
    for name, expected in run_litert(content, feeds).items():
        assert (actual[name].dtype, actual[name].shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(actual[name], expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("model", CASES)
def test_agrees_with_litert(model):
    assert_close(model)


def test_a_magnitude_neither_overflows_nor_vanishes():
    model = single_operator("COMPLEX_ABS", EXTREMES, dtype="float32")
    [actual] = armpy.load(model.finish(), "CpuRef").run(EXTREMES).values()
    np.testing.assert_allclose(actual, [5e30, 5e-30, 0, 1e38], 1e-6)


def test_a_front_end_takes_any_number_of_frames(backend):
    model = ModelBuilder()
    frames = model.input(real(1, 1, 25), shape=[-1, 1, 25], name="frames")
    spectrum, rows = (model.tensor(dtype="complex64") for _ in range(2))
    model.operator("RFFT2D", [frames, model.constant(np.int32([1, 32]))], [spectrum])
    model.operator("RESHAPE", [spectrum, model.constant(np.int32([-1, 17]))], [rows])
    model.graph.outputs = [model.tensor(), rows]
    model.operator("COMPLEX_ABS", [rows], model.graph.outputs[:1])
    for count in (6, 1):
        assert_close(model, backend, {"frames": real(count, 1, 25)})


def test_complex_tensors_can_be_sliced_and_joined():
    slicing = single_operator("SLICE", Z, [0, 1, 1], [2, 2, 2])
    joining = single_operator("CONCATENATION", Z, Z * 2, options=options("Concatenation", axis=1))
    for model, expected in ((slicing, Z[:, 1:, 1:3]), (joining, np.hstack([Z, Z * 2]))):
        [actual] = armpy.load(model.finish(), "CpuRef").run(model.feeds).values()
        np.testing.assert_array_equal(actual, expected)


def test_other_arithmetic_is_refused():
    with pytest.raises(armpy.ModelError, match=r"DIV.*complex64"):
        armpy.load(single_operator("DIV", Z, Z).finish(), "CpuRef")
