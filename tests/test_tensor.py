import numpy as np
import pytest

from armpy import DataType, InvalidLayerError, Quantization, TensorInfo


@pytest.mark.parametrize("spelling", ["int16", np.int16, np.dtype(">i2"), DataType.INT16])
def test_a_type_has_many_spellings(spelling):
    info = TensorInfo([2, np.int64(3)], spelling)
    assert info == TensorInfo((2, 3), DataType.INT16)
    assert (info.rank, info.size, info.nbytes, str(info)) == (2, 6, 12, "int16[2, 3]")
    assert info.dtype.limits == (-32768, 32767)


@pytest.mark.parametrize("dtype", DataType)
def test_types_round_trip_through_numpy(dtype):
    assert DataType(dtype.numpy) is dtype
    assert dtype.itemsize == dtype.numpy.itemsize


@pytest.mark.parametrize("dtype", DataType)
def test_a_type_equals_its_numpy_spellings_and_no_others(dtype):
    for each in DataType:
        same = each is dtype
        for other in (each, each.value, each.numpy, each.numpy.type):
            assert (dtype == other, other == dtype, dtype in [other]) == (same,) * 3
            assert (dtype != other, other != dtype) == (not same,) * 2
    for other in (None, 4, np.floating, np.generic, object, np.complex128, np.dtype(">f4")):
        assert dtype != other and other != dtype
    assert {dtype.value: 1}[dtype] == {dtype: 1}[dtype.value] == 1
    assert np.zeros(2, dtype).dtype.name == np.ones(2).astype(dtype).dtype.name == dtype.value


def test_python_s_number_types_compare_as_numpy_has_it():
    assert [float, bool, np.longlong] == [DataType.FLOAT64, DataType.BOOLEAN, DataType.INT64]
    assert float not in [DataType.FLOAT32, DataType.INT64]


def test_scales_broadcast_along_their_axis():
    quantization = Quantization([0.5, 0.25], [1, 2], axis=-3)
    assert quantization.scales(4).tolist() == [[[0.5]], [[0.25]]]
    assert quantization.zero_points(4).tolist() == [[[1]], [[2]]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TensorInfo((2, -1)), "negative size"),
        (lambda: TensorInfo((2.5,)), "sequence of integers"),
        (lambda: TensorInfo((1,) * 17), "rank 17"),
        (lambda: TensorInfo((0, 1 << 16, 1 << 16)), "above the limit"),
        (lambda: TensorInfo((1,), np.complex128), "no tensor type"),
        (lambda: TensorInfo((1,), "int8", 0.5), "not a Quantization"),
        (lambda: TensorInfo((1,), "float32", Quantization(1)), "only integers"),
        (lambda: TensorInfo((1,), "int8", Quantization(1, 128)), "outside the range"),
        (lambda: TensorInfo((3,), "int8", Quantization([1, 2], axis=0)), "do not fit axis"),
        (lambda: TensorInfo((1,), "int8", Quantization([1], axis=0)).with_shape([2]), "not keep"),
        (lambda: Quantization(0), "above zero"),
        (lambda: Quantization(1e60), "finite"),
        (lambda: Quantization([1, 2]), "and an axis"),
        (lambda: Quantization(1, 0.5), "is an integer"),
    ],
)
def test_nonsense_is_refused(make, message):
    with pytest.raises(InvalidLayerError, match=message):
        make()
