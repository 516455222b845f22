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


def spoiled(graph, seed, value):
    """The graph's inputs with one element of each float input replaced."""
    feed = {name: array.copy() for name, array in graph.feed.items()}
    for array in feed.values():
        if array.dtype.kind == "f":
            array.flat[np.random.default_rng(seed).integers(array.size)] = value
    return feed


def test_a_bad_value_reaches_only_the_outputs_that_read_it(backend):
    touched = spared = 0
    for seed in seeds(100 if backend == "CpuRef" else 3):
        graph = RandomGraph(seed)
        session = armpy.load(graph.network, [backend])
        with_nan = graph.plain_outputs(spoiled(graph, seed, np.nan))
        for value in (np.nan, np.inf, -1e9):
            feed = spoiled(graph, seed, value)
            plain = graph.plain_outputs(feed)
            for name, actual in session.run(feed).items():
                clean, where = graph.expected[name], f"seed {seed}, {value}, {name}"
                same = (plain[name] == clean) & (with_nan[name] == clean)
                tolerance = 0 if graph.network.outputs[name] in graph.exact else 1e-4
                np.testing.assert_allclose(
                    actual[same], clean[same], tolerance, tolerance, err_msg=where
                )
                if np.isnan(value) and actual.dtype.kind == "f":
                    np.testing.assert_array_equal(np.isnan(actual), np.isnan(plain[name]), where)
                touched, spared = touched + (~same).sum(), spared + same.sum()
    assert touched and spared


def test_exact_zeros_stay_exact(backend):
    zeros = 0
    for seed in seeds(100 if backend == "CpuRef" else 3):
        graph = RandomGraph(seed)
        for name, actual in armpy.load(graph.network, [backend]).run(graph.feed).items():
            # Scaled inputs tell the zeros that follow from the graph from those of coincidence.
            scaled = {
                n: x * np.float32(1.37) if x.dtype.kind == "f" else x for n, x in graph.feed.items()
            }
            zero = (graph.expected[name] == 0) & (graph.plain_outputs(scaled)[name] == 0)
            assert not actual[zero].any(), f"seed {seed}, {name}"
            zeros += zero.sum()
    assert zeros
