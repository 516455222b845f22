"""BatchMatMul and FullyConnected."""

from collections.abc import Iterator
from functools import partial

from armpy.layers import BatchMatMulDescriptor, FullyConnectedDescriptor
from armpy.tensor import Shape
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.cases.products.operands import random_weights, typed_inputs
from armpy_layer_tests.formulas import multiply_matrices
from armpy_layer_tests.operands import REALS, random
from armpy_layer_tests.scenarios import invalid

_MatMul = BatchMatMulDescriptor
# Weights are scaled so that sums, and so their rounding errors, are of the order of 1.
_case = partial(LayerCase, magnitude=1)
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


def cases() -> Iterator[LayerCase]:
    yield from _matrices()
    yield from _fully_connected()


def _matrices() -> Iterator[LayerCase]:
    plain = _MatMul()
    expected = partial(multiply_matrices, plain)
    for name, (left, right) in _MATRICES.items():
        x, y = random(left), random_weights(right, left[-1])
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
    yield _case(
        "in-place", plain, [random((19, 19)), random_weights((19, 19), 19)], expected, in_place=0
    )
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
