import itertools

import numpy as np
import pytest

import armpy
from armpy import analysis, layers
from armpy.backend import WorkloadTime
from support.backends import SoftmaxOnly


def product_then_softmax():
    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((8, 16)))
    with network.named("dense"):
        y = x @ np.ones((16, 32), np.float32)
    with network.named("scores"):
        network.add_output("y", y.apply(layers.SoftmaxDescriptor()))
    return network


def test_layers_have_their_names_counts_and_kernels(backend):
    result = analysis.profile(product_then_softmax(), backends=[backend], runs=2)
    first, dense, scores, last = result.layers
    assert (first.name, last.name) == (f"(copies to {backend})", f"(copies from {backend})")
    assert (dense.name, dense.operations) == ("dense", 2 * 8 * 16 * 32)
    assert (scores.name, scores.kind, scores.gflops) == ("scores", "Softmax", None)
    assert dense.kernels
    assert dense.gflops == pytest.approx(8192 / dense.seconds / 1e9)
    assert list(result.devices) == [backend]


def test_a_backend_without_a_timer_is_timed_on_the_host():
    result = analysis.profile(product_then_softmax(), backends=[SoftmaxOnly(), "CpuRef"], runs=1)
    assert [(each.name, each.backend) for each in result.layers if each.kind != "Copy"] == [
        ("dense", "CpuRef"),
        ("scores", "SoftmaxOnly"),
    ]
    assert sum(each.kind == "Copy" for each in result.layers) == 4
    assert result.layers[-2].kernels == ("Softmax",)


def test_a_layer_adds_up_the_medians_of_its_parts_after_a_first_round():
    class Scripted(SoftmaxOnly):
        def create_timer(self, workloads):
            rounds = iter([(900, 900), (1, 30), (9, 10), (2, 20)])
            return lambda: [
                WorkloadTime(seconds, (f"k{i}",)) for i, seconds in enumerate(next(rounds))
            ]

    network = armpy.Network()
    x = network.add_input("x", armpy.TensorInfo((2, 3)))
    with network.named("twice"):
        network.add_output(
            "y", x.apply(layers.SoftmaxDescriptor()).apply(layers.SoftmaxDescriptor())
        )
    _, twice, _ = analysis.profile(network, backends=[Scripted()], runs=3).layers
    assert (twice.seconds, twice.kernels) == (22, ("k0", "k1"))


def test_the_trace_is_in_microseconds_on_a_track_for_each_backend():
    rows = [
        analysis.LayerTime("a", "Softmax", "One", 0.002, 4_000_000, ("x", "y")),
        analysis.LayerTime("b", "Softmax", "Two", 0.0005, 0, ()),
    ]
    result = analysis.Profile(tuple(rows), 1, {"One": "", "Two": ""})
    assert result.total_seconds == 0.0025
    events = result.trace()["traceEvents"]
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    slices = [each for each in events if each["ph"] == "X"]
    assert [(each["name"], tracks[each["tid"]], each["dur"]) for each in slices] == [
        ("a", "One", 2000),
        ("b", "Two", 500),
    ]
    assert slices[0]["args"] == {"kernels": "x, y", "GFLOP/s": 2}
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))
