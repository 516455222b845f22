"""What the layer cases leave out: the expansions, and a cache that starts empty and grows."""

import numpy as np
import pytest

import armpy
from armpy import layers
from armpy.layers.positions import positions
from armpy_layer_tests import all_cases, run_case
from armpy_reference import ReferenceBackend
from support.free_models import free_session, plan_count

WHOLE_LAYERS = (layers.RotaryEmbeddingDescriptor, layers.CacheUpdateDescriptor)


class Expanding(ReferenceBackend):
    workloads = {
        layer: workload
        for layer, workload in ReferenceBackend.workloads.items()
        if layer not in WHOLE_LAYERS
    }


@pytest.mark.parametrize("kind", ["RotaryEmbedding", "CacheUpdate"])
def test_the_expansion_passes_the_cases(kind):
    results = [run_case(case, Expanding()) for case in all_cases() if case.layer == kind]
    assert results
    assert [str(each) for each in results if not each] == []


def test_a_cache_grows_from_nothing_without_further_plans(opencl):
    def appended(past, rows):
        starts = positions(past.network, past.shape[0], lambda index: index * 0 + past.shape[2])
        layer = layers.CacheUpdateDescriptor(past.shape[2] + rows.shape[2])
        return past.apply(layer, rows, starts)

    shapes = ("batch", 2, "held", 5), ("batch", 2, "new", 5)
    session = free_session(appended, *shapes, backends=armpy.get_backend(opencl))
    rows = np.arange(2 * 2 * 9 * 5, dtype=np.float32).reshape(2, 2, 9, 5)
    cache = rows[:, :, :0]
    for end in (4, 5, 6, 9):
        cache = session.run({"x0": cache, "x1": rows[:, :, cache.shape[2] : end]})["y"]
        np.testing.assert_array_equal(cache, rows[:, :, :end])
    assert plan_count(session) == 1
