"""Functions of one element: activations, the unary operations and casts."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy import DataType, Quantization
from armpy.layers import (
    ActivationDescriptor,
    CastDescriptor,
    ElementwiseUnaryDescriptor,
    PreluDescriptor,
)
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.formulas import each_integer, each_real
from armpy_layer_tests.operands import QINT8, QUANTIZED, REALS, ElementType, literal, random
from armpy_layer_tests.scenarios import BROADCASTS, SHAPES, invalid

_ACTIVATIONS: dict[str, Callable[[float], float]] = {
    "abs": abs,
    "bounded_relu": lambda x: min(max(x, 0), 6),
    "elu": lambda x: x if x > 0 else math.exp(x) - 1,
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh((2 / math.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "hard_sigmoid": lambda x: min(max(x + 3, 0), 6) / 6,
    "hard_swish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "leaky_relu": lambda x: max(x, 0.01 * x),
    "linear": lambda x: x,
    "relu": lambda x: max(x, 0),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "soft_relu": lambda x: math.log(1 + math.exp(x)),
    "soft_sign": lambda x: x / (1 + math.fabs(x)),
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "square": lambda x: x * x,
    "tanh": math.tanh,
    "thresholded_relu": lambda x: 0 if x <= 1 else x,
}
_WITH_PARAMETERS: dict[str, Callable[[float], float]] = {  # a = 1.5, b = -0.25
    "bounded_relu": lambda x: min(max(x, -0.25), 1.5),
    "elu": lambda x: x if x > 0 else 1.5 * (math.exp(x) - 1),
    "hard_sigmoid": lambda x: min(max(1.5 * x - 0.25, 0), 1),
    "leaky_relu": lambda x: x if x > 0 else 1.5 * x,
    "linear": lambda x: 1.5 * x - 0.25,
    "tanh": lambda x: 1.5 * math.tanh(-0.25 * x),
}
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
    for family in (_activations, _prelus, _operations, _casts):
        yield from family()


def _activations() -> Iterator[LayerCase]:
    for name, function in _ACTIVATIONS.items():
        layer, expected = ActivationDescriptor(name), each_real(function)
        for kind in REALS if name in ("gelu", "relu") else ["float32"]:
            yield LayerCase(name, layer, [random((3, 67), kind)], expected)
        for label, reach in (("wide", 8), ("huge", 200)):
            yield LayerCase(
                f"{name}-{label}", layer, [random([99], within=(-reach, reach))], expected
            )
        yield LayerCase(f"{name}-in-place", layer, [random((3, 67))], expected, in_place=0)
    for name, function in _WITH_PARAMETERS.items():
        layer = ActivationDescriptor(name, a=1.5, b=-0.25)
        yield LayerCase(f"{name}-parameters", layer, [random((3, 67))], each_real(function))
    for (label, shape), kind in itertools.product(SHAPES.items(), REALS):
        relu = each_real(_ACTIVATIONS["relu"])
        yield LayerCase(f"relu-{label}", ActivationDescriptor("relu"), [random(shape, kind)], relu)
    sigmoid, unit = ActivationDescriptor("sigmoid"), ElementType("int8", Quantization(2**-8, -128))
    every_value = literal(range(-128, 128), QINT8)
    yield LayerCase("sigmoid", sigmoid, [every_value], each_real(_ACTIVATIONS["sigmoid"]), unit)
    yield invalid("one floating type", sigmoid, random((3,), "int32"))
    yield invalid("function cannot be", partial(ActivationDescriptor, "swirl"), (3,))


def _prelus() -> Iterator[LayerCase]:
    expected = each_real(lambda x, slope: x if x >= 0 else x * slope)
    for label, shapes in BROADCASTS.items():
        yield LayerCase(label, PreluDescriptor(), list(map(random, shapes)), expected)
    for kind in ("float16", QINT8):
        inputs = [random((5, 17), kind), random((17,), kind, (-1, 1)).as_constant()]
        yield LayerCase("constant-slope", PreluDescriptor(), inputs, expected)


def _operations() -> Iterator[LayerCase]:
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


def _casts() -> Iterator[LayerCase]:
    nan, inf = math.nan, math.inf
    conversions: list[tuple[str, str, str, list[Any], list[Any]]] = [
        ("truncates", "float32", "int32", [1.9, -1.9, 0.5, -0.5], [1, -1, 0, 0]),
        ("saturates", "float32", "int32", [3e9, -3e9, nan], [2**31 - 1, -(2**31), 0]),
        ("saturates", "float32", "uint8", [-1, 255.9, 256, inf, nan], [0, 255, 255, 255, 0]),
        ("saturates", "float64", "int64", [1e19, -inf, nan], [2**63 - 1, -(2**63), 0]),
        ("saturates", "float16", "int8", [200, -200, -7.5], [127, -128, -7]),
        ("wraps", "int32", "int8", [127, 128, -129, 256], [127, -128, 127, 0]),
        ("wraps", "int8", "uint32", [-1, 5], [2**32 - 1, 5]),
        ("non-zero", "float32", "bool", [0, -0.0, 0.1, nan], [0, 0, 1, 1]),
        ("non-zero", "int64", "bool", [0, 256, 2**40], [0, 1, 1]),
        ("ties-to-even", "float32", "float16", [2049, 2051, 7e4, nan], [2048, 2052, inf, nan]),
        ("subnormal", "float32", "float16", [2**-24, 2**-26], [2**-24, 0]),
        ("ties-to-even", "float32", "bfloat16", [257, 259, -inf, nan], [256, 260, -inf, nan]),
    ]
    for name, source, target, values, expected in conversions:
        inputs = [literal(values, source)]
        yield LayerCase(name, CastDescriptor(target), inputs, expected, target, exact=True)
    for kind in (*DataType, *QUANTIZED):
        if kind != "float32":
            inputs = [random((3, 67), kind)]
            yield LayerCase("real", CastDescriptor("float32"), inputs, np.asarray, "float32")
    yield invalid("output_type cannot be", partial(CastDescriptor, "complex64"), (3,))
