"""A decoder's weights are kept in 16 bits where that is exact, and a tied table is kept once."""

import ml_dtypes
import numpy as np
import pytest

import armpy
from armpy import layers
from armpy_opencl.schedule.common import streamed_weights

SCHEDULES = {"cpu": {"schedule": "cpu"}, "gpu": {"schedule": "gpu", "target": "portable128"}}
WORDS, DEPTH = 150, 21
TOKENS = np.int32([149, 0, -1, 64, -150, 63, 70])


@pytest.fixture(params=SCHEDULES)
def backend(opencl, request):
    return armpy.get_backend(opencl, SCHEDULES[request.param])


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(streamed_weights, "LEAST_STREAMED_BYTES", WORDS * DEPTH * 4)


def table_of(dtype, seed=0):
    return np.random.default_rng(seed).standard_normal((WORDS, DEPTH)).astype(dtype).astype("f")


def language_model(table, head=None, tokens=None):
    """Without a `head`, it transposes the table itself. By default `tokens` is free."""
    network = armpy.Network()
    tokens = tokens or network.sizes.add_size("tokens", len(TOKENS))
    table = network.add_constant(table)
    ids = network.add_input("ids", armpy.TensorInfo((tokens,), "int32"))
    vectors = table.apply(layers.GatherDescriptor(), ids).cast("float32")
    network.add_output("vectors", vectors)
    network.add_output(
        "logits", vectors @ (table.transpose(1, 0).cast("float32") if head is None else head)
    )
    return network


def stored_types(network, backend):
    """The type of each matrix that the plan puts on the device."""
    [stage] = armpy.optimize(network, [backend]).stages
    tensors = [x for layer in stage.network.layers for x in layer.inputs if x.constant]
    return sorted({x.constant.key: str(x.dtype) for x in tensors if x.rank > 1}.values())


def with_last_changed(table, value):
    table = table.copy()
    table[-1, -1] = value
    return table


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (table_of(ml_dtypes.bfloat16), "bfloat16"),
        (table_of(np.float16), "float16"),
        (with_last_changed(table_of(np.float16), 2.0**-24), "float16"),
        (with_last_changed(table_of(np.float16), 2.0**-25), "float32"),
        (with_last_changed(table_of(np.float16), 2.0**16), "float32"),
        (with_last_changed(table_of(ml_dtypes.bfloat16), 1 + 2.0**-23), "float32"),
    ],
)
def test_weights_narrow_only_if_every_value_is_kept(opencl, streamed, monkeypatch, table, expected):
    monkeypatch.setattr("armpy_opencl.schedule.common.constant_views._SLICE_ELEMENTS", 100)
    backend = armpy.get_backend(opencl, SCHEDULES["gpu"])
    assert stored_types(language_model(table), backend) == [expected]


def test_few_weights_and_many_rows_keep_float32(backend, streamed):
    table = table_of(ml_dtypes.bfloat16)
    assert stored_types(language_model(table, tokens=100), backend) == ["float32"]
    assert stored_types(language_model(table[:-1]), backend) == ["float32"]


def test_only_equal_tables_are_shared(backend):
    table = with_last_changed(table_of(np.float32), 0.0)
    assert stored_types(language_model(table, table.T.copy()), backend) == ["float32"]
    other = with_last_changed(table, -0.0).T.copy()
    assert stored_types(language_model(table, other), backend) == ["float32"] * 2


def test_half_precision_shares_the_table(opencl):
    backend = armpy.get_backend(opencl, {"precision": "float16"})
    assert stored_types(language_model(table_of(np.float32)), backend) == ["float16"]


@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (ml_dtypes.bfloat16, np.float32),
        pytest.param(np.float16, np.float16, marks=pytest.mark.long),
        pytest.param(np.float32, np.float32, marks=pytest.mark.long),
    ],
)
def test_results(backend, streamed, values, stored):
    table = table_of(values)
    network = language_model(table.astype(stored))
    assert len(stored_types(network, backend)) == 1
    check_results(network, backend, table)


@pytest.mark.long
def test_results_with_avx2(opencl, streamed):
    try:
        backend = armpy.get_backend(opencl, {"target": "avx2"})
    except armpy.BackendError as error:
        pytest.skip(str(error))
    table = table_of(ml_dtypes.bfloat16)
    check_results(language_model(table), backend, table)


def check_results(network, backend, table):
    with armpy.load(network, [backend]) as session:
        for ids in TOKENS, TOKENS[:1]:
            outputs = session.run({"ids": ids})
            np.testing.assert_array_equal(outputs["vectors"], table[ids])
            expected = table[ids].astype(np.float64) @ table.T
            np.testing.assert_allclose(outputs["logits"], expected, atol=1e-5)
        with pytest.raises(armpy.InputError, match=f"out of range for an axis of size {WORDS}"):
            session.run({"ids": np.int32([WORDS])})
