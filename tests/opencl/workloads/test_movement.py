"""Copies and gathers, at sizes that leave partial blocks and several tasks."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.network.primitives.strided_copy import StridedView


def numbered(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "permutation"),
    [
        ((), ()),
        ((2, 131, 197), (0, 2, 1)),  # whole blocks, several tiles, and both edges
        ((5, 7, 3, 6), (3, 0, 2, 1)),  # the narrowest blocks
        ((1, 3, 70, 90), (0, 2, 3, 1)),  # too few columns for a block
        ((1, 70, 90, 3), (0, 3, 1, 2)),
        ((3, 4, 5, 37), (2, 1, 0, 3)),  # runs with a tail
        ((2, 3, 2, 3, 2, 3, 2), (6, 5, 4, 3, 2, 1, 0)),  # more axes than the shared program has
    ],
)
def test_transposes(opencl, shape, permutation):
    x = numbered(*shape)
    result = armpy.run_layer(layers.TransposeDescriptor(permutation), x, backend=opencl)
    np.testing.assert_array_equal(result, x.transpose(permutation), strict=True)


@pytest.mark.parametrize(
    ("ways", "dtype"),
    [(3, np.float32), pytest.param(2, np.uint8, marks=pytest.mark.long)]
    + [pytest.param(4, each, marks=pytest.mark.slow) for each in (np.int16, np.float64)],
)
def test_interleaves_a_few_lines_and_back(opencl, ways, dtype):
    swap = layers.TransposeDescriptor((0, 1, 3, 2))
    for length in (5, 16, 58, 4101):  # below a vector, a last vector that moves back, several tasks
        planes = numbered(2, 3, ways, length, dtype=dtype)
        pixels = armpy.run_layer(swap, planes, backend=opencl)
        np.testing.assert_array_equal(pixels, planes.swapaxes(2, 3), strict=True)
        np.testing.assert_array_equal(armpy.run_layer(swap, pixels, backend=opencl), planes)


@pytest.mark.parametrize(("columns", "first"), [(6, 2), (6, 1), (5, 2)])
def test_a_short_run_moves_as_one_element_only_where_it_is_aligned(opencl, columns, first):
    x = numbered(700, columns, dtype=np.int16)
    result = armpy.run_layer(layers.SliceDescriptor((0, first), (700, 2)), x, backend=opencl)
    np.testing.assert_array_equal(result, x[:, first : first + 2], strict=True)


def test_slices_backwards(opencl):
    x = numbered(9, 50)
    layer = layers.SliceDescriptor(begin=(8, 47), size=(4, 16), step=(-2, -3))
    np.testing.assert_array_equal(armpy.run_layer(layer, x, backend=opencl), x[8:1:-2, 47:1:-3])


def test_a_stride_of_zero_repeats_an_element(opencl):
    class Repeat(layers.StridedCopyDescriptor):
        def view(self, shape):
            return StridedView(sizes=(2, 3, 9001), strides=(0, 1, 0))

    x = numbered(3, 1)
    result = armpy.run_layer(Repeat(), x, backend=opencl)
    np.testing.assert_array_equal(result, np.broadcast_to(x, (2, 3, 9001)), strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_concatenates_runs_of_any_length(opencl, dtype):
    parts = [numbered(40, 3, length, dtype=dtype) for length in (1, 0, 35, 3, 16)]
    result = armpy.run_layer(layers.ConcatDescriptor(-1), *parts, backend=opencl)
    np.testing.assert_array_equal(result, np.concatenate(parts, -1), strict=True)


@pytest.mark.parametrize("inner", [1, 21, 9000])
def test_gathers_with_each_batch_s_own_indices(opencl, inner):
    data, indices = numbered(2, 3, 5, inner), np.array([[4, -5, 2], [-1, 1, 1]])
    layer = layers.GatherDescriptor(axis=2, batch_dims=1)
    expected = [table[:, picks] for table, picks in zip(data, indices, strict=True)]
    np.testing.assert_array_equal(armpy.run_layer(layer, data, indices, backend=opencl), expected)


def test_looks_up_every_signed_byte_in_a_table(opencl):
    table, indices = numbered(2, 256), numbered(9001, dtype=np.int8)
    result = armpy.run_layer(layers.GatherDescriptor(1), table, indices, backend=opencl)
    np.testing.assert_array_equal(result, table[:, indices], strict=True)


@pytest.mark.parametrize("target", ["avx512", "avx2"])
def test_looks_up_bytes_in_tables_of_bytes(opencl, target):
    try:
        backend = armpy.get_backend(opencl, {"schedule": "cpu", "target": target})
    except armpy.BackendError as error:
        pytest.skip(str(error))
    generator = np.random.default_rng(0)
    table = np.uint8([generator.permutation(256), generator.permutation(256)])
    indices = generator.permutation(9001).astype(np.int8)
    result = armpy.run_layer(layers.GatherDescriptor(1), table, indices, backend=backend)
    np.testing.assert_array_equal(result, table[:, indices], strict=True)


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_gather_reports_an_index_out_of_range(opencl, index):
    with pytest.raises(armpy.InputError, match="out of range for an axis of size 5"):
        armpy.run_layer(layers.GatherDescriptor(), numbered(5), np.array([index]), backend=opencl)
