"""Reduce: sums, products, extremes and means, and the statistics that are built from them."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import ReduceDescriptor
from armpy.tensor import Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QUINT8, REALS, Operand, literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid

_AXES: dict[str, tuple[Shape, tuple[int, ...] | None, bool]] = {
    "last-axis": ((3, 5, 37), (-1,), False),
    "first-axis": ((5, 3, 19), (0,), True),
    "image": ((2, 3, 5, 19), (1, 2), True),
    "apart": ((3, 19, 5), (2, 0), False),
    "all": ((3, 4, 5), None, False),
    "no-axes": ((3, 4), (), False),
    "unit-axis": ((3, 1, 4), (1,), False),
    "rank0": ((), None, False),
    "rank8": (SHAPES["rank8"], (0, 2, 3, 6), True),
    "empty-output": ((0, 3), (1,), False),
}
_FORMULAS: dict[str, tuple[Callable[..., Any], str]] = {
    "variance": (np.var, "float32"),
    "std": (np.std, "float32"),
    "l1": (lambda x, **how: np.abs(x).sum(**how), "float32"),
    "l2": (lambda x, **how: np.sqrt((x * x).sum(**how)), "float32"),
    "sum_square": (lambda x, **how: (x * x).sum(**how), "float32"),
    "log_sum_exp": (lambda x, **how: np.log(np.exp(x).sum(**how)), "float32"),
    "count_nonzero": (np.count_nonzero, "int64"),
    "count_zero": (lambda x, **how: (x == 0).sum(**how), "int64"),
    "any": (np.any, "bool"),
    "all": (np.all, "bool"),
    "any_positive": (lambda x, **how: (x > 0).any(**how), "bool"),
    "all_finite": (lambda x, **how: np.isfinite(x).all(**how), "bool"),
}
_EDGES = [
    [0, -0.0, 0],
    [-1, 0, -2],
    [1, 200, 3],
    [math.inf, 1, 0],
    [math.nan, 1, 2],
    [-math.inf] * 3,
]


def cases() -> Iterator[LayerCase]:
    yield from _folds()
    yield from _statistics()


def _case(
    operation: str, scenario: str, x: Operand, axes: tuple[int, ...] | None, keep_dims: bool = False
) -> LayerCase:
    return LayerCase(
        f"{operation}-{scenario}",
        ReduceDescriptor(operation, axes, keep_dims),
        [x],
        partial(getattr(np, operation), axis=axes, keepdims=keep_dims),
        exact=operation in ("max", "min"),
        magnitude=1 if operation == "sum" else 0.1,
    )


def _folds() -> Iterator[LayerCase]:
    for operation in ("sum", "prod", "max", "min", "mean"):
        within = (0.8, 1.2) if operation == "prod" else None
        for name, (shape, axes, keep_dims) in _AXES.items():
            for kind in REALS if operation in ("sum", "max") else ["float32"]:
                yield _case(operation, name, random(shape, kind, within), axes, keep_dims)
    for operation, kind in (
        *(("sum", "int32"), ("sum", "uint8"), ("prod", "int64")),
        *(("max", "int8"), ("max", "bool"), ("min", "uint64"), ("min", "bool")),
    ):
        yield _case(operation, "rows", random((19, 3), kind), (1,))
    yield _case("sum", "long", random((2, 10_007), within=(0, 1)), (1,))
    yield _case("sum", "accumulates-in-float32", random((5000,), "float16", (0.5, 1)), None)
    yield _case("max", "negative", random((3, 37), within=(-9, -1)), (1,))
    for operation in ("max", "min"):
        yield _case(operation, "nan", literal([[1, math.nan, 2], [3, 4, 5]], "float32"), (1,))
    for operation, identity in (("sum", 0), ("prod", 1), ("max", -math.inf), ("mean", math.nan)):
        layer = ReduceDescriptor(operation, (1,))
        yield LayerCase(f"{operation}-of-nothing", layer, [random((2, 0))], [identity] * 2)
    yield LayerCase(
        "mean", ReduceDescriptor("mean"), [literal([127, 126], "int8")], 126.5, "float32"
    )
    yield invalid("out of range", ReduceDescriptor("sum", (2,)), (2, 3))
    yield invalid("listed twice", ReduceDescriptor("sum", (1, -1)), (2, 3))


def _statistics() -> Iterator[LayerCase]:
    for name, (formula, kind) in _FORMULAS.items():
        for scenario, x, axes, keep_dims in (
            ("last-axis", random((5, 37)), (-1,), False),
            ("apart", random((3, 19, 5)), (0, 2), True),
            ("edges", literal(_EDGES, "float32"), (1,), False),
        ):
            layer = ReduceDescriptor(name, axes, keep_dims)
            expected = partial(formula, axis=axes, keepdims=keep_dims)
            yield LayerCase(f"{name}-{scenario}", layer, [x], expected, kind)
    sample = ReduceDescriptor("std", (1,), ddof=1, output_type="float32")
    for element in ("float16", "int32", QUINT8):
        expected = partial(np.std, axis=1, ddof=1)
        yield LayerCase("std-ddof", sample, [random((5, 37), element)], expected, "float32")
    wide = ReduceDescriptor("mean", output_type="float64")
    yield LayerCase("mean-wide", wide, [literal([2**30, 1], "int32")], 2**29 + 0.5, "float64")
    for name, result, kind in (("any", 0, "bool"), ("all", 1, "bool"), ("l2", 0, "float32")):
        yield LayerCase(f"{name}-of-nothing", ReduceDescriptor(name), [random((0,))], result, kind)
    yield invalid("ddof", partial(ReduceDescriptor, "sum", ddof=1), (2,))
