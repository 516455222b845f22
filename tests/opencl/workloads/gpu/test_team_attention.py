"""Attention in the gpu schedule: its tiles, its parts of the keys, and small devices."""

import itertools

import numpy as np
import pytest

import armpy
from armpy import QueueDescriptor, layers
from armpy_layer_tests.cases.transformer.attention import naive_attention
from armpy_opencl.schedule.gpu.attention_tiles import tile_for_few_rows, tile_for_many_rows
from armpy_opencl.workloads.gpu import attention
from support.free_models import free_session, plan_count

LAYER = layers.AttentionDescriptor(causal=True, window=900)


def operands(batch, queries, keys, size=16):
    random = np.random.default_rng(queries + keys)
    shapes = [(batch, 3, queries, size), *[(batch, 1, keys, size)] * 2]
    return [random.uniform(-2, 2, shape).astype(np.float32) for shape in shapes]


def assert_right(result, inputs):
    expected = naive_attention(LAYER, *(each.astype(np.float64) for each in inputs))
    np.testing.assert_allclose(result, expected, rtol=0, atol=5e-6)


def workload_for(backend, *inputs):
    infos = [armpy.TensorInfo(shape) for shape in inputs]
    create = backend.create_tensor_handle_factory().create_tensor_handle
    handles = (list(map(create, each)) for each in (infos, LAYER.infer(infos)))
    return backend.create_workload(QueueDescriptor(LAYER, *handles))


@pytest.mark.long
def test_one_plan_serves_few_and_many_queries_over_short_and_long_caches(gpu):
    shapes = ("batch", 3, "queries", 16), *[("batch", 1, "keys", 16)] * 2
    session = free_session(
        lambda query, *rest: query.apply(LAYER, *rest),
        *shapes,
        backends=gpu.forcing({}, checks=False),
    )
    for sizes in ((1, 1, 1), (2, 43, 43), (1, 1, 1025), (2, 2, 129), (1, 3, 1100), (3, 11, 33)):
        inputs = operands(*sizes)
        feeds = {f"x{number}": each for number, each in enumerate(inputs)}
        session.run({name: each * np.nan for name, each in feeds.items()})  # spoils the scratch
        assert_right(session.run(feeds)["y"], inputs)
    assert plan_count(session) == 1


@pytest.mark.long
def test_long_work_is_shared_among_launches(gpu, monkeypatch):
    monkeypatch.setattr(attention, "_MOST_PRODUCTS", 1)
    inputs = operands(gpu.device.compute_units + 1, 50, 60)
    launches = workload_for(gpu, *(each.shape for each in inputs)).launches()
    assert sum(each.tasks > 0 for each in launches) > 1
    assert_right(armpy.run_layer(LAYER, *inputs, backend=gpu), inputs)


def test_the_keys_of_one_query_are_shared_among_groups(gpu):
    few, many, merge = workload_for(gpu, (1, 3, 1, 64), *[(1, 1, 4000, 64)] * 2).launches()
    assert few.tasks > 1 and many.tasks == 0 and merge.tasks > 0


def test_many_queries_need_no_scratch_that_grows(gpu):
    launches = workload_for(gpu, (8, 3, 20_000, 16), *[(8, 1, 20_000, 16)] * 2).launches()
    assert launches[-1].tasks == 0
    assert launches[-1].buffers["partial_sums"].handle.info.size == 16


def test_a_cache_that_could_outlast_a_watchdog_is_expanded(gpu):
    def refusal(keys):
        inputs = [armpy.TensorInfo((1, 1, rows, 64)) for rows in (1, keys, keys)]
        info = armpy.WorkloadInfo(inputs, LAYER.infer(inputs))
        return attention.GpuAttentionWorkload.why_unsupported(LAYER, info, gpu)

    assert refusal(10**6) is None
    assert "watchdog" in refusal(10**7)


def test_every_tile_fits_its_group_and_the_guaranteed_local_memory(gpu):
    sizes = (1, 3, 32, 64, 80, 128, 255, 256, 576, 1024)
    for key_size, value_size, group in itertools.product(sizes, sizes, (1, 2, 16, 64, 128)):
        for tile in (
            tile_for_few_rows(key_size, value_size, group),
            tile_for_many_rows(key_size, value_size, group, gpu.device),
        ):
            assert 1 <= tile.group <= group
            assert tile.local_bytes <= 32 << 10


@pytest.mark.parametrize(
    ("limits", "size"),
    [
        pytest.param("work_group=6", 20, marks=pytest.mark.long),
        pytest.param("local_memory=3000", 64, marks=pytest.mark.slow),
        pytest.param("work_group=1", 5, marks=pytest.mark.slow),
        pytest.param("vendor=arm,no_int64", 128, marks=pytest.mark.slow),
        pytest.param("vendor=nvidia", 1024, marks=pytest.mark.slow),
    ],
)
def test_on_a_lesser_device(opencl, limits, size):
    options = {"schedule": "gpu", "target": "portable128", "limits": limits}
    backend = armpy.get_backend(opencl, options).forcing({}, checks=False)
    for queries, keys in ((2, 530), (13, 70)):
        inputs = operands(1, queries, keys, size)
        assert_right(armpy.run_layer(LAYER, *inputs, backend=backend), inputs)
