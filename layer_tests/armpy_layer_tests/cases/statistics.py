"""The reductions that are built from folds, dot products, and the mask of the maximum."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import DotDescriptor, IsMaxDescriptor, ReduceDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import QUINT8, literal, random
from armpy_layer_tests.scenarios import invalid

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


def _reductions() -> Iterator[LayerCase]:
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


def cases() -> Iterator[LayerCase]:
    yield from _reductions()
    for name, layer, other, formula in (
        ("all", DotDescriptor(), (3, 4, 5), partial(np.einsum, "ijk,ijk")),
        ("broadcast", DotDescriptor((-1,)), (5,), partial(np.einsum, "ijk,k")),
        ("all-pairs", DotDescriptor((0, 2), True), (3, 7, 5), partial(np.einsum, "ipk,iqk")),
    ):
        yield LayerCase(name, layer, [random((3, 4, 5)), random(other)], formula, magnitude=3)
    yield invalid("do not pair up", DotDescriptor((1,), True), (2, 3), (2, 4))
    x = literal([[1, 5, 5], [7, math.nan, math.nan], [2, 2, 2]], "float32")
    yield LayerCase("rows", IsMaxDescriptor((1,)), [x], [[0, 1, 0], [0, 1, 0], [1, 0, 0]], "bool")
    yield LayerCase("all", IsMaxDescriptor(), [x], [[0, 0, 0], [0, 1, 0], [0, 0, 0]], "bool")
