"""The broadcast and logical records of the conformance data."""

import json
from collections.abc import Iterator
from functools import partial
from importlib import resources
from typing import Any

import numpy as np

from armpy import layers
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import literal, random

_REFUSALS = {
    "too_many_axes": "too many axes",
    "axis_out_of_range": "is out of range",
    "duplicate_axis": "listed twice",
    "input_rank_too_high": "rank is too high",
    "not_divisible": "not a multiple",
}


def cases() -> Iterator[LayerCase]:
    yield from map(_broadcast, _records("broadcast"))
    yield from map(_logical, _records("logical"))


def _records(name: str) -> Any:
    return json.loads(
        (resources.files("armpy_layer_tests") / f"conformance/{name}.json").read_bytes()
    )


def _broadcast(record: dict[str, Any]) -> LayerCase:
    shape, dtype = tuple(record["output_shape"]), record["dtype"]
    layer = partial(layers.BroadcastDescriptor, shape, record["broadcast_axes"])
    case = partial(LayerCase, f"conformance-{record['name']}", exact=True)
    if "error" in record:
        refusal = Refusal(_REFUSALS[record["error"]], shape=shape)
        return case(layer, [random(record["input_shape"], dtype)], refusal)
    x = literal(np.reshape(record["input"], record["input_shape"]), dtype)
    return case(layer(), [x], np.reshape(record["expected"], shape))


def _logical(record: dict[str, Any]) -> LayerCase:
    *inputs, expected = (
        np.reshape(x["data"], x["shape"]) for x in (*record["inputs"], record["expected"])
    )
    layer = (
        layers.ElementwiseUnaryDescriptor("logical_not")
        if record["op"] == "not"
        else layers.LogicalBinaryDescriptor(record["op"])
    )
    operands = [literal(x, "bool") for x in inputs]
    return LayerCase(f"conformance-{record['name']}", layer, operands, expected, exact=True)
