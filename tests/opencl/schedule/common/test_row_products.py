"""A product with few rows reads a transposed operand where it lies."""

import numpy as np
import pytest

import armpy

GPU = {"schedule": "gpu", "target": "portable128"}


def scores(rows, keys, depth=32):
    """A string is a free size."""
    network = armpy.Network()
    free = {each: network.sizes.add_size(each, 5) for each in {rows, keys} if isinstance(each, str)}
    rows, keys = free.get(rows, rows), free.get(keys, keys)
    q = network.add_input("q", armpy.TensorInfo((2, rows, depth)))
    k = network.add_input("k", armpy.TensorInfo((2, keys, depth)))
    network.add_output("y", q @ k.transpose(0, 2, 1) * 0.5)
    return network


@pytest.mark.parametrize(
    ("sizes", "transposes"),
    [
        ((1, 50), False),
        (("n", "m"), False),
        ((40, 50), True),
        (("n", "n"), True),
        ((1, 50, 33), True),
    ],
)
def test_which_products_skip_the_transpose(opencl, sizes, transposes):
    [stage] = armpy.optimize(scores(*sizes), [opencl], {opencl: {"schedule": "cpu"}}).stages
    assert any(layer.descriptor.kind == "Transpose" for layer in stage.network.layers) == transposes


@pytest.mark.parametrize(
    ("options", "rows", "requests"),
    [
        ({"schedule": "cpu"}, "n", [(1, 1), (1, 4100), (3, 17), (70, 300)]),
        pytest.param(GPU, 3, [(3, 1), (3, 301)], marks=pytest.mark.long),
    ],
)
def test_results(opencl, options, rows, requests):
    random = np.random.default_rng(0)
    with armpy.load(scores(rows, "m"), [opencl], {opencl: options}) as session:
        for request in requests:
            q, k = (random.standard_normal((2, size, 32), np.float32) for size in request)
            expected = np.einsum("bik,bjk->bij", q, k, dtype=np.float64) / 2
            np.testing.assert_allclose(session.run({"q": q, "k": k})["y"], expected, atol=1e-5)
