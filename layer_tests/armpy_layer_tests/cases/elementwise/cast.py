"""Cast."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import CastDescriptor
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import ALL_TYPES, literal, random
from armpy_layer_tests.scenarios import invalid


def cases() -> Iterator[LayerCase]:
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
    for kind in ALL_TYPES:
        if kind != "float32":
            inputs = [random((3, 67), kind)]
            yield LayerCase("real", CastDescriptor("float32"), inputs, np.asarray, "float32")
    yield invalid("output_type cannot be", partial(CastDescriptor, "complex128"), (3,))
