"""Convolutions and matrix products, alone and with an epilogue."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import attrs
import numpy as np

from armpy import Quantization
from armpy.expressions import trace
from armpy.layers import (
    BatchMatMulDescriptor,
    Convolution2dDescriptor,
    DepthwiseConvolution2dDescriptor,
    FullyConnectedDescriptor,
    FusedDescriptor,
)
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.formulas import convolve, multiply_matrices
from armpy_layer_tests.operands import (
    QINT8,
    QINT16,
    REALS,
    ElementType,
    Operand,
    TypeLike,
    literal,
    random,
)
from armpy_layer_tests.scenarios import in_both_layouts, invalid

_Conv, _MatMul = Convolution2dDescriptor, BatchMatMulDescriptor
# Weights are scaled so that sums, and so their rounding errors, are of the order of 1.
_case = partial(LayerCase, magnitude=1)
_SAME = ((1, 1), (1, 1))
_IMAGES = {"odd": (2, 9, 13), "small": (1, 5, 5), "wide": (1, 6, 35), "no-batch": (0, 5, 5)}
#: Each with its weights' shape: filters, height, width, and channels per group.
_CONVOLUTIONS: dict[str, tuple[Convolution2dDescriptor, Shape]] = {
    "pointwise": (_Conv(), (19, 1, 1, 7)),
    "pointwise-strided": (_Conv(stride=(2, 2)), (64, 1, 1, 32)),
    "pointwise-padded": (_Conv(padding=((1, 0), (2, 1))), (19, 1, 1, 7)),
    "one-channel": (_Conv(), (1, 3, 3, 1)),
    "same": (_Conv(padding=_SAME), (7, 3, 3, 5)),
    "many-channels": (_Conv(padding=_SAME), (80, 3, 3, 64)),
    "stem": (_Conv(stride=(2, 2), padding=((3, 3), (3, 3))), (33, 7, 7, 3)),
    "asymmetric": (_Conv(stride=(2, 3), padding=((0, 1), (4, 0))), (17, 2, 3, 3)),
    "dilated": (_Conv(dilation=(2, 3), padding=((2, 1), (0, 3))), (7, 3, 3, 5)),
    "grouped": (_Conv(groups=3, padding=_SAME), (15, 3, 2, 2)),
    "grouped-wide": (_Conv(groups=2, stride=(1, 2)), (36, 1, 3, 9)),
    "depthwise": (_Conv(groups=19, padding=_SAME), (19, 3, 3, 1)),
}
#: Each with its channels and its weights' shape.
_DEPTHWISE: dict[str, tuple[dict[str, Any], int, Shape]] = {
    "same": ({"padding": _SAME}, 19, (1, 3, 3, 19)),
    "strided": ({"stride": (2, 2), "padding": ((1, 2), (1, 2))}, 32, (1, 5, 5, 32)),
    "dilated": ({"dilation": (2, 2), "padding": ((2, 0), (0, 1))}, 3, (1, 3, 2, 3)),
    "multiplier": ({"stride": (2, 1)}, 5, (1, 2, 2, 15)),
}
_MATRICES: dict[str, tuple[Shape, Shape]] = {
    "one-element": ((1, 1), (1, 1)),
    "one-row": ((1, 37), (37, 19)),
    "odd": ((13, 37), (37, 19)),
    "many-rows": ((131, 37), (37, 19)),
    "one-column": ((13, 37), (37, 1)),
    "deep": ((9, 515), (515, 130)),
    "batched": ((3, 5, 37), (3, 37, 19)),
    "shared-left": ((5, 37), (3, 37, 19)),
    "shared-right": ((2, 3, 5, 37), (37, 19)),
    "broadcast": ((2, 1, 5, 37), (1, 3, 37, 19)),
    "rank8": ((2, 1, 2, 1, 1, 2, 3, 37), (1, 2, 2, 1, 3, 1, 37, 19)),
    "no-rows": ((0, 37), (37, 19)),
    "no-depth": ((3, 0), (0, 4)),
}
#: A convolution, a depthwise one and a matrix product, with their inputs' and output's shapes.
_ANCHORS: dict[str, tuple[Any, Callable[..., Array], Shape, Shape, Shape]] = {
    "convolution": (_Conv(padding=_SAME), convolve, (2, 6, 9, 5), (19, 3, 3, 5), (2, 6, 9, 19)),
    "depthwise": (_Conv(groups=19), convolve, (2, 6, 9, 19), (19, 3, 3, 1), (2, 4, 7, 19)),
    "matrices": (_MatMul(), multiply_matrices, (2, 13, 37), (37, 19), (2, 13, 19)),
}


def cases() -> Iterator[LayerCase]:
    for family in (_convolutions, _depthwise, _matrices, _fully_connected, _exact_sums, _fused):
        yield from family()
    yield from _invalid_convolutions()


def _weights(shape: Shape, depth: int, kind: TypeLike = "float32") -> Operand:
    reach = 1 / math.sqrt(max(depth, 1))
    return random(shape, kind, (-reach, reach)).as_constant()


def typed_inputs(
    kind: TypeLike, x: Shape, weights: Shape, depth: int, filters: int
) -> list[Operand]:
    """An input, weights and a bias, typed as a model would have them."""
    element = bias_kind = ElementType.of(kind)
    weights_kind = QINT8 if element == QINT16 else element
    if element.quantization and weights_kind.quantization:
        scale = np.multiply(element.quantization.scale, weights_kind.quantization.scale)
        bias_kind = ElementType("int32", Quantization(scale))
    bias = random((filters,), bias_kind, (-1, 1)).as_constant()
    return [random(x, kind), _weights(weights, depth, weights_kind), bias]


def _convolutions() -> Iterator[LayerCase]:
    for name, (layer, shape) in _CONVOLUTIONS.items():
        weights, expected = _weights(shape, math.prod(shape[1:])), partial(convolve, layer)
        for size, image in _IMAGES.items():
            inputs = [random((*image, shape[-1] * layer.groups)), weights]
            yield from in_both_layouts(_case(f"{name}-{size}", layer, inputs, expected), (0, 1))
    layer, shape = _CONVOLUTIONS["same"]
    expected, x = partial(convolve, layer), random((2, 6, 9, 5))
    for kind in REALS:
        inputs = typed_inputs(kind, x.info.shape, shape, 45, 7)
        yield from in_both_layouts(_case("bias", layer, inputs, expected), (0, 1))
    per_filter = ElementType("int8", Quantization(np.linspace(0.002, 0.008, 7), 0, axis=0))
    for kind in ("float32", QINT8):
        inputs = [random(x.info.shape, kind), _weights(shape, 45, per_filter)]
        yield _case("per-axis-weights", layer, inputs, expected)
    yield _case("variable-weights", layer, [x, _weights(shape, 45).as_constant(False)], expected)
    yield _case("one-pixel", layer, [random((1, 1, 1, 5)), _weights(shape, 45)], expected)
    yield _case("in-place", layer, [x, _weights((5, 3, 3, 5), 45)], expected, in_place=0)
    inputs = [literal(np.reshape(v, (1, 1, -1, 1)), "float32") for v in ([1, 2, 3], [10, 1])]
    yield _case("kernel-not-flipped", _Conv(), inputs, [[[[12], [23]]]])


def _invalid_convolutions() -> Iterator[LayerCase]:
    image = (1, 4, 4, 3)
    yield invalid("do not fit the 3 channels", _Conv(), image, (2, 1, 1, 4))
    yield invalid("does not fit image", _Conv(), image, (2, 5, 5, 3))
    yield invalid("have rank 4", _Conv(), (4, 4, 3), (2, 1, 1, 3))
    yield invalid("bias must have shape", _Conv(), image, (2, 1, 1, 3), (3,))
    yield invalid("one floating type", _Conv(), image, random((2, 1, 1, 3), "float16"))
    yield invalid("must be at least 1", partial(_Conv, stride=(0, 1)), image)
    yield invalid("groups must be", partial(_Conv, groups=0), image)
    yield invalid("is negative", partial(_Conv, padding=((0, -1), (0, 0))), image)


def _convolve_depthwise(layer: Any, x: Array, weights: Array, bias: Array | int = 0) -> Array:
    return convolve(layer, x, weights.transpose(3, 1, 2, 0), bias)


def _depthwise() -> Iterator[LayerCase]:
    for name, (fields, channels, shape) in _DEPTHWISE.items():
        layer = DepthwiseConvolution2dDescriptor(**fields)
        expected, depth = partial(_convolve_depthwise, layer), shape[1] * shape[2]
        for size, image in _IMAGES.items():
            inputs = [random((*image, channels)), _weights(shape, depth)]
            yield from in_both_layouts(_case(f"{name}-{size}", layer, inputs, expected))
        for kind in REALS if name == "same" else ():
            inputs = typed_inputs(kind, (2, 6, 9, channels), shape, depth, shape[-1])
            yield from in_both_layouts(_case("bias", layer, inputs, expected))
    yield invalid("do not fit", DepthwiseConvolution2dDescriptor(), (1, 4, 4, 3), (1, 2, 2, 4))


def _matrices() -> Iterator[LayerCase]:
    plain = _MatMul()
    expected = partial(multiply_matrices, plain)
    for name, (left, right) in _MATRICES.items():
        x, y = random(left), _weights(right, left[-1])
        yield _case(f"{name}-constant", plain, [x, y], expected)
        yield _case(f"{name}-variable", plain, [x, y.as_constant(False)], expected)
    for name, layer, left, right in (
        ("transpose-x", _MatMul(transpose_x=True), (3, 37, 5), (3, 37, 19)),
        ("transpose-y", _MatMul(transpose_y=True), (3, 5, 37), (3, 19, 37)),
        ("transpose-both", _MatMul(True, True), (37, 5), (19, 37)),
    ):
        for kind in REALS:
            inputs = typed_inputs(kind, left, right, 37, 19)
            yield _case(name, layer, inputs, partial(multiply_matrices, layer))
    for kind in ("int32", "int64"):
        yield _case("wraps", plain, [random((5, 37), kind), random((37, 19), kind)], expected)
    yield _case("in-place", plain, [random((19, 19)), _weights((19, 19), 19)], expected, in_place=0)
    yield invalid("inner sizes", plain, (2, 3), (4, 2))
    yield invalid("rank 2 or more", plain, (3,), (3, 2))
    yield invalid("do not broadcast", plain, (2, 2, 3), (3, 3, 2))


def _fully_connected() -> Iterator[LayerCase]:
    plain, transposed = FullyConnectedDescriptor(), FullyConnectedDescriptor(True)
    for kind in REALS:
        inputs = typed_inputs(kind, (2, 3, 37), (37, 19), 37, 19)
        yield _case("bias", plain, inputs, lambda x, w, bias: x.reshape(6, 37) @ w + bias)
        inputs = typed_inputs(kind, (37,), (19, 37), 37, 19)[:2]
        yield _case("transposed", transposed, inputs, lambda x, w: [w @ x])
    yield invalid("cannot be read as rows", plain, (2, 5), (3, 4))
    yield invalid("weights have rank 2", plain, (2, 3), (3,))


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
        factors = [random(left), _weights(right, math.prod(right) // 19)]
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
