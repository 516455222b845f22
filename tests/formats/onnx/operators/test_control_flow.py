"""Scan and Loop, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node

import armpy
from support.onnx_models import (
    check_against_onnxruntime,
    load,
    make_graph,
    make_model,
    node_model,
    value_info,
)


@pytest.mark.parametrize("axis", [0, -1])
def test_scan(axis):
    nodes = [make_node("Sub", ["item", "state"], ["next"]), make_node("Neg", ["next"], ["row"])]
    body = make_graph(nodes, ["state", "item"], ["next", "row"])
    settings = {"scan_input_axes": [axis], "scan_input_directions": [-axis], "num_scan_inputs": 1}
    settings |= {"scan_output_axes": [axis], "scan_output_directions": [1 + axis]}
    check_against_onnxruntime(
        *node_model("Scan", 16, (3,), (3, 3), outputs=2, body=body, **settings)
    )


def counting_loop(until):
    """Adds x to a total, and goes on while the step is below `until`."""
    step, going, more = value_info("i", [], np.int64), *(value_info(n, [], bool) for n in "cd")
    nodes = [
        make_node("Less", ["i", "until"], ["d"]),
        make_node("Add", ["total", "x"], ["next"]),
        make_node("Neg", ["next"], ["row"]),
    ]
    outputs = [more, "next", value_info("row", [2])]
    body = make_graph(nodes, [step, going, "total"], outputs, {"until": np.int64(until)})
    loop = make_node("Loop", ["trips", "start", "x"], ["y", "rows"], body=body)
    inputs = [value_info("trips", [], np.int64), value_info("x", [2])]
    return make_model(make_graph([loop], inputs, ["y", "rows"], {"start": True}))


def test_loop_ends_by_count_or_by_condition():
    feeds = [{"trips": np.array(trips), "x": np.float32([1, -2])} for trips in (0, 2, 2**62)]
    check_against_onnxruntime(counting_loop(3), *feeds)


def test_a_loop_has_a_limit_of_steps(monkeypatch):
    monkeypatch.setattr("armpy.layers.control.unrolling.MAX_STEPS", 3)
    with pytest.raises(armpy.ArmpyError, match="at most 3 steps"):
        load(counting_loop(2**62)).run({"trips": np.array(2**62), "x": np.float32([1, 2])})
