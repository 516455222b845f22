"""Conversions of the storage-only types, against ml_dtypes and the tables of ONNX's Cast."""

import ml_dtypes
import numpy as np
import pytest

import armpy
from armpy import DataType, layers
from armpy.expressions.storage_types import to_storage

TYPES = [each for each in DataType if each.is_storage_only and each.itemsize == 1]
E8M0 = DataType.FLOAT8_E8M0FNU
FLOATS = [each for each in TYPES if "float" in each and each is not E8M0]
#: A kernel is compiled for each, so the device gets one of each kind.
ON_DEVICE = (DataType.FLOAT8_E5M2, DataType.FLOAT8_E4M3FNUZ, DataType.INT4)

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")


def every_value(dtype):
    return np.arange(2**dtype.bits, dtype=np.uint8).view(dtype.numpy)


def stored(values, dtype, backend="CpuRef", **options):
    source = DataType(values.dtype)
    layer = layers.ElementwiseDescriptor(lambda x: to_storage(x, source, dtype, **options))
    result = armpy.run_layer(layer, values, backend=backend)
    assert result.dtype == dtype.numpy
    return result


def assert_same(actual, expected):
    """Equal, with the same NaNs and the same signs of zero."""
    actual, expected = np.asarray(actual).astype(float), np.asarray(expected).astype(float)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def ties_and_neighbours(dtype):
    exact = np.unique(every_value(dtype).astype(np.float32))
    exact = exact[np.isfinite(exact)]
    exact = np.append(exact, 2 * exact[-1] - exact[-2])
    ties = (exact[1:] + exact[:-1]) / 2
    near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([exact, ties, *near, np.float32([1e-30, 3e38, np.inf])])
    return np.concatenate([values, -values])


def test_every_value_widens_exactly(backend):
    for dtype in TYPES if backend == "CpuRef" else ON_DEVICE:
        values = every_value(dtype)
        actual = armpy.run_layer(layers.CastDescriptor("float32"), values, backend=backend)
        assert_same(actual, values.astype(np.float32))


def test_floats_round_to_even_and_overflow_as_asked(backend):
    for dtype in FLOATS if backend == "CpuRef" else ON_DEVICE[:2]:
        values, top = ties_and_neighbours(dtype), float(ml_dtypes.finfo(dtype.numpy).max)
        if dtype.bits == 8:
            values = np.append(values, np.float32(np.nan))
        saturated = np.clip(values, -top, top).astype(dtype.numpy)
        assert_same(stored(values, dtype, backend), saturated)
        assert_same(stored(values, dtype, backend, saturate=False), values.astype(dtype.numpy))


def test_float64_is_rounded_once():
    near_tie = np.array([1.0625 + 1e-12, 1.0625, 1.1875 - 1e-12, 1e300, 1e-300])
    assert_same(stored(near_tie, DataType.FLOAT8_E4M3FN), [1.125, 1, 1.125, 448, 0])


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("mode", "exponents"),
    [
        ("up", [0, 1, 1, -2, -127, -126, -126, 127]),
        ("down", [0, 0, 0, -3, -127, -127, -127, 127]),
        ("nearest", [0, 0, 1, -2, -127, -127, -126, 127]),
    ],
)
def test_powers_of_two_follow_the_rounding_mode(source, mode, exponents):
    tiny = 2.0**-127
    values = source([1, 1.49, 1.5, 0.2, tiny, 1.25 * tiny, 1.5 * tiny, 2.0**127])
    assert_same(stored(values, E8M0, round_mode=mode), np.exp2(exponents))
    outside = source([0, tiny / 4, np.inf, np.nan])
    assert_same(stored(outside, E8M0, round_mode=mode), [tiny, tiny, 2.0**127, np.nan])
    assert_same(stored(outside, E8M0, round_mode=mode, saturate=False), [np.nan] * 4)


def test_integers_round_and_wrap():
    assert_same(stored(np.float32([-2.5, 0.5, 1.5, 2.7, 9]), DataType.INT4), [-2, 0, 2, 3, -7])
    assert_same(stored(np.int64([-1, 3, 4, 2**40 + 1]), DataType.UINT2), [3, 3, 0, 1])
    assert_same(stored(every_value(DataType.INT2), DataType.FLOAT8_E5M2), [0, 1, -2, -1])


def test_a_network_moves_them_and_can_be_saved(backend, tmp_path):
    values = every_value(DataType.FLOAT8_E4M3FN)[:12].reshape(3, 4)
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((3, 4), values.dtype))
    joined = x.transpose(1, 0).apply(layers.ConcatDescriptor(1), values.T[:, :1])
    network.add_output("y", joined.take([3, 0]).filled(2, key=(0, 0)))
    armpy.load(network, "CpuRef").save(tmp_path / "moves.armpy")
    expected = np.concatenate([values.T, values.T[:, :1]], 1)[[3, 0]]
    expected[0, 0] = 2
    actual = armpy.load(tmp_path / "moves.armpy", backend).run(values)["y"]
    assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())


def test_an_input_takes_the_plain_numbers_that_it_can_hold():
    network = armpy.Network()
    network.add_output("y", network.add_input("x", armpy.TensorInfo((2,), "int4")).cast("int32"))
    session = armpy.load(network, "CpuRef")
    assert session.run([-8, 7])["y"].tolist() == [-8, 7]
    with pytest.raises(armpy.InputError, match="from 0 to 8"):
        session.run([0, 8])


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x + 1,
        lambda x: x > 0,
        lambda x: x @ x,
        lambda x: x.max(),
        lambda x: x.apply(layers.CumSumDescriptor()),
        lambda x: x.apply(layers.TopKDescriptor(1)),
    ],
)
def test_arithmetic_is_refused(compute):
    with pytest.raises(armpy.InvalidLayerError, match="int4"):
        compute(armpy.Network().add_input("x", armpy.TensorInfo((2, 2), "int4")))
