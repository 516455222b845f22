"""libnd4j's mixed-type records, each written as a user would write it with the builder."""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any

import attrs
import numpy as np

from armpy import Descriptor, Network, Tensor, TensorInfo, layers, result_type
from armpy.network.descriptor import Infos
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.cases.elementwise.random import uniform_case
from armpy_layer_tests.operands import literal

Record = dict[str, Any]

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "floor_mod": operator.mod,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_UNARY: dict[str, Callable[[Any], Any]] = {
    "sqrt": np.sqrt,
    "square": np.square,
    "logical_not": np.logical_not,
    "cube_derivative": lambda x: x.map(lambda a: 3 * a * a),
    "is_max": lambda x: x.apply(layers.IsMaxDescriptor()),
}


@functools.cache
def _records() -> dict[str, Record]:
    text = (resources.files("armpy_layer_tests") / "conformance/mixed_types.json").read_bytes()
    return {record["name"]: record for record in json.loads(text)}


def _values(described: Record) -> Any:
    """An array, or a NumPy scalar for a plain number. A bare type stands for a 1."""
    if "scalar" in described:
        return np.dtype(described["dtype"]).type(described["scalar"])
    values = np.array(described.get("data", 1)).astype(described["dtype"])
    return values.reshape(described.get("shape", ()))


def _function(formula: str) -> Callable[..., Any]:
    """The Python function of a formula, which is a sum of signed terms in float64."""

    def function(*elements: Any, index: Any) -> Any:
        terms = {
            name: x.cast("float64") for name, x in zip("iabc", (index, *elements), strict=False)
        }
        terms |= {f"trunc({name})": np.trunc(x) for name, x in terms.items()}
        words = formula.split()
        total, *rest = (terms[word] if word in terms else float(word) for word in words[::2])
        for sign, term in zip(words[1::2], rest, strict=True):
            total = {"+": operator.add, "-": operator.sub}[sign](total, term)
        return total

    return function


def _operate(record: Record, x: Any, *others: Any) -> Any:
    axes, dtype = record.get("axes"), record.get("output_dtype")
    match record["op"]:
        case "promote":
            return x.cast(result_type(x, *others))
        case "cast":
            return x.cast(dtype)
        case "fill":
            return x.filled(*others, record.get("row", ...))
        case "repeat":
            return x.apply(layers.RepeatDescriptor(record["repeats"], record["axis"]))
        case "tile" if "repeats" in record:
            return x.apply(layers.TileDescriptor(record["repeats"]))
        case "tile":
            return x.apply(layers.BroadcastDescriptor(record["output_shape"]))
        case "unary":
            return _UNARY[record["function"]](x)
        case "reduce":
            keep_dims, ddof = record.get("keepdims", False), record.get("ddof", 0)
            return x.reduce(record["reduction"], axes, keep_dims, ddof=ddof, output_type=dtype)
        case "index_reduce":
            function = {"argmax": "max", "argmax_abs": "absolute_max"}[record["reduction"]]
            return x.apply(layers.ArgMinMaxDescriptor(function, axes, output_type="int64"))
        case "dot" | "dot_all_pairs" as name:
            return x.apply(layers.DotDescriptor(axes, name != "dot", output_type=dtype), *others)
        case "lambda":
            return x.map(_function(record["formula"]), *others)
        case "same_first_bits":
            a, b = (each.reshape(-1).bitcast(record["view_dtype"]) for each in (x, *others))
            return a[0] == b[0]
        case "chain":
            for step in record["steps"]:
                x = _build(step, x, *map(_values, step.get("inputs", ())))
            return x
        case name:
            return _BINARY[name](x, *others)


def _build(record: Record, x: Any, *others: Any) -> Any:
    if record.get("pairing") == "flat":
        x = x.reshape(*record.get("output_shape", x.shape))
        others = tuple(each.reshape(*x.shape) for each in others)
    elif record.get("pairing") == "axis":
        others = (others[0].along(record["axis"], x.rank),)
    result = _operate(record, x, *others)
    return result.cast(record.get("output_dtype", result.dtype))


@attrs.frozen
class MixedTypesDescriptor(Descriptor):
    """The small network of one record, as a layer that expands to it."""

    input_counts = (1, 3)

    record: str

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        network = Network()
        tensors = [network.add_input(str(i), info) for i, info in enumerate(inputs)]
        return [result.info for result in self.expand(tensors, ())]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        record, tensors = _records()[self.record], iter(inputs)
        operands = [_values(x) if "scalar" in x else next(tensors) for x in record["inputs"]]
        return [_build(record, *operands)]


def cases() -> Iterator[LayerCase]:
    for name, record in _records().items():
        if record["op"] == "random_uniform":
            fields = (record[field] for field in ("output_shape", "low", "high"))
            yield uniform_case(name, *fields, record["rng_state"][0], record["output_dtype"])
            continue
        layer = MixedTypesDescriptor(name)
        inputs = [literal(_values(x)) for x in record["inputs"] if "scalar" not in x]
        if "error" in record:
            yield LayerCase(name, layer, inputs, Refusal(record["error"].replace("_", " ")))
            continue
        expected = _values(record["expected"])
        # A handle cannot change its shape, so a result of another shape is not written in place.
        in_place = record.get("in_place") and expected.shape == inputs[0].info.shape
        yield LayerCase(
            name,
            layer,
            inputs,
            expected,
            expected.dtype.name,
            in_place=0 if in_place else None,
            exact=expected.dtype not in (np.float32, np.float64),
            tolerance=1e-5,
        )
