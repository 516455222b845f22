import numpy as np
import pytest

from armpy import TensorInfo, layers
from support.graphs import (
    assert_planned_equals_unplanned,
    network_of,
    noise,
    simplified_layers,
)

INDICES = np.int32([[0, 4, 2, 5], [-1, -5, -6, 2**31 - 1]])
TABLE, PLACES = noise(5, 3), np.arange(5, dtype=np.int32)


def one_hot(x, on=1, off=0, **fields):
    return x.apply(layers.OneHotDescriptor(5, **fields), np.float32(on), np.float32(off))


def compared(x, places=PLACES):
    return x.map(np.equal, places).cast("float32")


def becomes_gather(model):
    network = network_of(model, TensorInfo(INDICES.shape, "int32"))
    assert_planned_equals_unplanned(network, feeds=[{"x0": INDICES}])
    return "BatchMatMul" not in [each.descriptor.kind for each in simplified_layers(network)]


@pytest.mark.parametrize(
    "vectors",
    [
        one_hot,
        lambda x: one_hot(x, wrap_negative=True),
        lambda x: compared(x[..., None]),
        lambda x: compared(x[..., None].apply(layers.TileDescriptor((1, 1, 5)))),
    ],
)
def test_a_product_with_one_hot_vectors_is_a_gather(vectors):
    assert becomes_gather(lambda x: vectors(x) @ TABLE)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: one_hot(x, on=2) @ TABLE,
        lambda x: one_hot(x, off=0.1) @ TABLE,
        lambda x: one_hot(x, axis=1) @ TABLE[:4],
        lambda x: one_hot(x) @ np.where(np.eye(5, 3), np.inf, TABLE),
        lambda x: compared(x[..., None], PLACES + 1) @ TABLE,
        lambda x: compared(x, PLACES[:4]) @ TABLE[:4],
    ],
)
def test_near_misses_stay_products(model):
    assert not becomes_gather(model)
