"""ElementwiseUnary."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from armpy.layers import ElementwiseUnaryDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.formulas import each_integer, each_real
from armpy_layer_tests.operands import REALS, literal, random
from armpy_layer_tests.scenarios import SHAPES, invalid

_SAME_IN_NUMPY = (
    "abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor log log1p reciprocal "
    "round sign sin sinh sqrt square tan tanh trunc"
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY.split()},
    "erf": each_real(math.erf),
    "neg": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_EDGES = [0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-6, 40, -40, math.inf, -math.inf, math.nan]


def cases() -> Iterator[LayerCase]:
    unary, edges = ElementwiseUnaryDescriptor, literal(_EDGES, "float32")
    for name, function in _FUNCTIONS.items():
        for kind in REALS if name == "exp" else ["float32"]:
            yield LayerCase(name, unary(name), [random((3, 67), kind)], function)
        yield LayerCase(f"{name}-edges", unary(name), [edges], function)
    for name, test in (("is_nan", np.isnan), ("is_inf", np.isinf), ("is_finite", np.isfinite)):
        yield LayerCase(name, unary(name), [edges], test, "bool")
    on_integers: list[tuple[str, str, Callable[[int], int]]] = [
        ("abs", "int8", abs),
        ("neg", "int64", operator.neg),
        ("sign", "int32", lambda x: (x > 0) - (x < 0)),
        ("square", "int16", lambda x: x * x),
        ("bitwise_not", "uint8", operator.invert),
    ]
    for name, kind, function in on_integers:
        yield LayerCase(name, unary(name), [random((3, 67), kind)], each_integer(function))
    yield LayerCase("sqrt", unary("sqrt"), [literal([0, 4, 9], "int32")], [0, 2, 3], "float32")
    negation = unary("logical_not")
    for label, shape in SHAPES.items():
        yield LayerCase(f"logical_not-{label}", negation, [random(shape, "bool")], np.logical_not)
    yield LayerCase("logical_not-bytes", negation, [literal([0, 1, 2, 255], "bool")], [1, 0, 0, 0])
    yield invalid("not defined for float32", unary("bitwise_not"), (3,))
    yield invalid("takes 1 inputs", unary("abs"), (3,), (3,))
