"""The forms of a product that expansions and passes make: exact integer sums, and Fused."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from armpy.expressions import trace
from armpy.layers import BatchMatMulDescriptor, Convolution2dDescriptor, FusedDescriptor
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.products.operands import random_weights
from armpy_layer_tests.formulas import convolve, multiply_matrices
from armpy_layer_tests.operands import Operand, literal, random
from armpy_layer_tests.scenarios import invalid

_Conv = Convolution2dDescriptor
_MatMul = BatchMatMulDescriptor
# Weights are scaled so that sums, and so their rounding errors, are of the order of 1.
_case = partial(LayerCase, magnitude=1)
_SAME = ((1, 1), (1, 1))
#: A convolution, a depthwise one and a matrix product, with their inputs' and output's shapes.
_ANCHORS: dict[str, tuple[Any, Callable[..., Array], Shape, Shape, Shape]] = {
    "convolution": (_Conv(padding=_SAME), convolve, (2, 6, 9, 5), (19, 3, 3, 5), (2, 6, 9, 19)),
    "depthwise": (_Conv(groups=19), convolve, (2, 6, 9, 19), (19, 3, 3, 1), (2, 4, 7, 19)),
    "matrices": (_MatMul(), multiply_matrices, (2, 13, 37), (37, 19), (2, 13, 19)),
}


def cases() -> Iterator[LayerCase]:
    yield from _exact_sums()
    yield from _fused()


def _exact_sums() -> Iterator[LayerCase]:
    for name, (anchor, product, left, right, _) in _ANCHORS.items():
        for x, weights, zero_points, output in (
            ("uint8", "uint8", (121, 140), "int32"),
            ("int8", "int8", (-128, 0), "int32"),
            ("int16", "int8", (0, 3), "int64"),
        ):
            layer = attrs.evolve(anchor, zero_points=zero_points)
            inputs = [random(left, x), random(right, weights).as_constant()]
            yield _case(f"zero-points-{name}", layer, inputs, partial(product, layer), output)
    # The sum is odd and above 2**24, so float32 cannot hold it.
    inputs = [literal(np.full(shape, 255), "uint8") for shape in ((1, 515), (515, 1))]
    yield _case("long-sum", _MatMul(zero_points=(0, 0)), inputs, [[515 * 255 * 255]], "int32")
    small = random((2, 2), "int8")
    yield invalid("is out of range", _MatMul(zero_points=(200, 0)), small, small)
    yield invalid("two integer inputs", _MatMul(zero_points=(0, 0)), (2, 2), (2, 2))


def _fused_case(
    scenario: str,
    anchor: Any,
    product: Callable[..., Array],
    epilogue: Callable[..., Any],
    inputs: list[Operand],
) -> LayerCase:
    """The epilogue is plain NumPy code: traced for the layer, and run for the expected values."""

    def expected(x: Array, weights: Array, *others: Array) -> Array:
        return epilogue(product(anchor, x, weights), *others)

    return _case(scenario, FusedDescriptor(anchor, trace(epilogue)), inputs, expected)


def _fused() -> Iterator[LayerCase]:
    for name, (anchor, product, left, right, output) in _ANCHORS.items():
        factors = [random(left), random_weights(right, math.prod(right) // 19)]
        bias, residual = random((19,)).as_constant(), random(output)
        epilogues: dict[str, tuple[Callable[..., Any], list[Operand]]] = {
            "bias-relu6": (lambda y, b: np.clip(y + b, 0, 6), [bias]),
            "residual": (lambda y, b, r: np.maximum(y + b + r, 0), [bias, residual]),
            "broadcasts": (
                lambda y, row, scalar: np.tanh(y * row) - scalar,
                [random((output[-2], 1), within=(-1, 1)), random(())],
            ),
        }
        for label, (epilogue, others) in epilogues.items():
            case = _fused_case(f"{name}-{label}", anchor, product, epilogue, [*factors, *others])
            yield case
            if label == "residual":
                yield attrs.evolve(case, scenario=f"{case.scenario}-in-place", in_place=3)
        exact = attrs.evolve(anchor, zero_points=(-128, 0))
        inputs = [random(left, "int8"), random(right, "int8").as_constant()]
        inputs.append(random((19,), "int32", (-9999, 9999)).as_constant())
        case = _fused_case(f"{name}-requantises", exact, product, _requantize, inputs)
        layer = FusedDescriptor(exact, trace(lambda y, b: _requantize(y, b).cast("int8")))
        yield attrs.evolve(case, descriptor=layer)
    widening = FusedDescriptor(_MatMul(), trace(lambda y, other: y + other))
    yield invalid("epilogue widens", widening, (2, 3), (3, 2), (5, 2, 2))


def _requantize(sums: Any, bias: Any) -> Any:
    return np.clip((sums + bias) >> 9, -128, 127)
