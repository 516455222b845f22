"""ExpertMatMul, against products with fully decoded matrices."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from armpy import InputError
from armpy.layers import ExpertMatMulDescriptor
from armpy.tensor import Array
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import TypeLike, literal, random
from armpy_layer_tests.scenarios import invalid

_EXPERTS, _UNITS = 3, 7
_PICKS = [[2, 0], [1, 1], [-1, -3]]


def _by_experts(bits: int | None, x: Array, picks: Array, weights: Array, *factors: Array) -> Array:
    if bits:
        digits = np.unpackbits(weights.astype(np.uint8), axis=-1, bitorder="little")
        codes = digits.reshape(*weights.shape[:3], -1, bits) @ 2 ** np.arange(bits)
        zeros = factors[1][..., None] if len(factors) > 1 else 2 ** (bits - 1)
        weights = ((codes - zeros) * factors[0][..., None]).reshape(*weights.shape[:2], -1)
    return (weights[picks.astype(int)] @ x[..., None].astype(np.float64))[..., 0]


def experts_case(
    scenario: str,
    depth: int = 64,
    bits: int | None = None,
    block_size: int = 32,
    rows: int = 1,
    has_zeros: bool = False,
    kind: TypeLike = "float32",
) -> LayerCase:
    """`rows` is 1 where a token's picks share their input, and otherwise 2."""
    matrices = [random((_EXPERTS, _UNITS, depth), kind)]
    if bits:
        blocks = (_EXPERTS, _UNITS, depth // block_size)
        matrices = [
            random((*blocks, block_size * bits // 8), "uint8"),
            random(blocks, kind, (-4 / 2**bits, 4 / 2**bits)),
            *([random(blocks, kind, (0, 2**bits))] if has_zeros else []),
        ]
    inputs = [random((len(_PICKS), rows, depth), kind), literal(_PICKS, "int32"), *matrices]
    layer = ExpertMatMulDescriptor(bits, block_size)
    return LayerCase(scenario, layer, inputs, partial(_by_experts, bits), magnitude=depth)


def cases() -> Iterator[LayerCase]:
    yield experts_case("floats")
    yield experts_case("floats-of-odd-depth", depth=13, rows=2)
    yield experts_case("floats", kind="float16")
    yield experts_case("4-bits", bits=4)
    yield experts_case("4-bits-in-long-blocks", 384, bits=4, block_size=128, rows=2)
    yield experts_case("4-bits-in-odd-blocks", 18, bits=4, block_size=6, has_zeros=True)
    yield experts_case("2-bits", bits=2, has_zeros=True, kind="float16")
    yield experts_case("8-bits", bits=8, block_size=16)

    floats, codes = ExpertMatMulDescriptor(), ExpertMatMulDescriptor(4, 4)
    x, matrices, picks = random((1, 1, 8)), random((3, 2, 8)), literal([[0]], "int32")
    for pick in (3, -4):
        refusal = Refusal("out of range", InputError, shape=(1, 1, 2))
        yield LayerCase(f"pick-{pick}", floats, [x, literal([[pick]], "int32"), matrices], refusal)
    yield invalid("the picks are int32", floats, x, (1, 1), matrices)
    yield invalid("one row for each token", floats, (2, 1, 8), picks, matrices)
    yield invalid("with rows of 8 weights", floats, x, picks, (3, 2, 9))
    yield invalid("codes need scales", codes, x, picks, random((3, 2, 2, 2), "uint8"))
    yield invalid("in full blocks", codes, x, picks, (3, 2, 2, 2), (3, 2, 2))
    yield invalid("whole bytes", partial(ExpertMatMulDescriptor, 4, 3), x, picks, matrices)
