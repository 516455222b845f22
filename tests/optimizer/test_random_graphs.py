"""Optimised random graphs give what their layers give one by one.

ARMPY_TEST_SEEDS=5000 tries that many graphs in each test.
"""

import os

import numpy as np

import armpy
from armpy import layers
from armpy_reference import ReferenceBackend
from support.random_graphs import RandomGraph


def seeds(default):
    return range(int(os.environ.get("ARMPY_TEST_SEEDS", default)))


class Partial(ReferenceBackend):
    """Leaves some primitives to the next backend, which cuts a graph into many stages."""

    id = "Partial"
    workloads = {
        kind: workload
        for kind, workload in ReferenceBackend.workloads.items()
        if kind in (layers.ElementwiseDescriptor, layers.ConcatDescriptor)
    }


def check(seed, backends):
    try:
        graph = RandomGraph(seed)
        session = armpy.load(graph.network, backends)
        for _ in range(2):  # the second run finds the first one's values in the arenas
            for name, actual in session.run(graph.feed).items():
                inexact = graph.network.outputs[name] not in graph.exact
                tolerance = 1e-4 if inexact else 0
                np.testing.assert_allclose(
                    actual, graph.expected[name], tolerance, tolerance, err_msg=name, strict=True
                )
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def test_on_one_backend(backend):
    for seed in seeds(150 if backend == "CpuRef" else 3):
        check(seed, [backend])


def test_split_between_backends(backend):
    for seed in seeds(100 if backend == "CpuRef" else 2):
        check(seed, [Partial(), backend])
