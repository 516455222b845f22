"""Data and names at run time give one documented result or error on every backend."""

import numpy as np
import pytest

import armpy
from armpy import layers

TABLE = np.float32([[1, 2, 3], [4, 5, 6]])
ONE = np.float32([[9]])


def load(backend, build, *arrays):
    network = armpy.Network()
    feeds = {f"x{i}": each for i, each in enumerate(arrays)}
    inputs = [network.add_input(k, armpy.TensorInfo(v.shape, v.dtype)) for k, v in feeds.items()]
    network.add_output("y", build(*inputs))
    return armpy.load(network, backends=[backend]), feeds


@pytest.mark.parametrize(
    ("layer", "updates"),
    [
        (layers.GatherDescriptor(), []),
        (layers.GatherNdDescriptor(), []),
        (layers.GatherElementsDescriptor(), []),
        (layers.ScatterNdDescriptor(), [TABLE[:1]]),
        (layers.ScatterElementsDescriptor(), [ONE]),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_a_bad_index_names_its_layer_and_the_session_goes_on(backend, layer, updates):
    session, feeds = load(
        backend, lambda x, *rest: x.apply(layer, *rest), TABLE, np.int64([[1]]), *updates
    )
    before = session.run(feeds)["y"]
    for index in (2, -3, 2**31, 2**32, 2**32 + 1, 2**63 - 1, -(2**63)):
        with pytest.raises(armpy.InputError, match=f"^{layer.kind}: an index .* of size 2$"):
            session.run(feeds | {"x1": np.int64([[index]])})
    np.testing.assert_array_equal(session.run(feeds)["y"], before)


def test_a_bad_index_that_only_a_state_depends_on_fails_its_own_run(backend):
    def build(table, index):
        total = table.network.add_state("total", np.zeros((1, 1, 3), np.float32))
        table.network.add_output("total", total + table.apply(layers.GatherDescriptor(), index))
        return total

    session, feeds = load(backend, build, TABLE, np.int64([[1]]))
    with pytest.raises(armpy.InputError, match="an index"):
        session.run(feeds | {"x1": np.int64([[2]])})
    assert [session.run(feeds)["y"].sum() for _ in range(2)] == [0, 15]


LEAST, MOST, NAN, INF = -(2**31), 2**31 - 1, np.nan, np.inf
DIVIDENDS, DIVISORS = np.int32([7, LEAST, MOST, -7]), np.int32([0, -1, 2, 2])
EDGES = np.float32([NAN, INF, -INF, 3e9, -1.9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "arrays", "expected"),
    [
        (lambda a, b: a / b, (DIVIDENDS, DIVISORS), [0, LEAST, 2**30 - 1, -3]),
        (lambda a, b: a // b, (DIVIDENDS, DIVISORS), [0, LEAST, 2**30 - 1, -4]),
        (lambda a, b: a % b, (DIVIDENDS, DIVISORS), [0, 0, 1, 1]),
        (lambda a, b: a * b, (DIVIDENDS, DIVISORS), [0, LEAST, -2, -14]),
        (lambda a: a / 0, (DIVIDENDS,), [0, 0, 0, 0]),
        (lambda a: a.cast("int8"), (DIVIDENDS,), [7, 0, -1, -7]),
        (lambda a: a.reduce("sum", 0), (np.int32([MOST, 1]),), LEAST),
        (lambda a: a / 0.0, (np.float32([1, -1, 0]),), [INF, -INF, NAN]),
        (lambda a: a.cast("int32"), (EDGES,), [0, MOST, LEAST, MOST, -1]),
        (lambda a: a.cast("uint8"), (EDGES,), [0, 255, 0, 255, 0]),
        (lambda a: a.cast("int64"), (EDGES,), [0, 2**63 - 1, -(2**63), 3_000_000_000, -1]),
        (lambda a: a.cast("float16"), (EDGES[:4],), [NAN, INF, -INF, INF]),
        (lambda a: a.cast("bool"), (np.float32([NAN, -0.0]),), [True, False]),
        (lambda a: a >= a, (EDGES[:2],), [False, True]),
        (lambda a: a.map(lambda x: np.maximum(x, 0)), (EDGES[:3],), [NAN, INF, 0]),
        (lambda a: a.reduce("min", 0), (EDGES,), NAN),
    ],
)
def test_results_at_the_edges(backend, build, arrays, expected):
    session, feeds = load(backend, build, *arrays)
    np.testing.assert_array_equal(session.run(feeds)["y"], expected)


def test_names_stay_out_of_kernels(backend):
    name = '*/ "); } ${1/0} <% x %> [/red] ../\\ \x1b[2J\n#error'
    network = armpy.Network()
    x = network.add_input(name, armpy.TensorInfo(TABLE.shape))
    with network.named(name):
        network.add_output(name, x + x)
    outputs = armpy.load(network, backends=[backend]).run({name: TABLE})
    np.testing.assert_array_equal(outputs[name], 2 * TABLE)
