"""The product with a block-quantised matrix, and the gather of its rows.

A backend may round the activations to 8 bits where the layer allows it, and need not. So most such
cases have activations that rounding leaves as they are, and the usual tolerance. One has others,
and allows half a step of each activation's own block.
"""

from collections.abc import Iterator
from functools import partial

import attrs
import numpy as np

from armpy import InputError, TensorInfo
from armpy.expressions import trace
from armpy.layers import (
    BlockQuantizedGatherDescriptor,
    BlockQuantizedMatMulDescriptor,
    FusedDescriptor,
)
from armpy.tensor import Array, Shape
from armpy_layer_tests.case import LayerCase, Refusal
from armpy_layer_tests.operands import Operand, literal, random
from armpy_layer_tests.scenarios import invalid

_Product, _Gather = BlockQuantizedMatMulDescriptor, BlockQuantizedGatherDescriptor


@attrs.frozen
class Matrix:
    """Random weights, scaled so that sums are of the order of 1."""

    units: int = 35
    depth: int = 128
    bits: int = 4
    block_size: int = 32
    #: The type of the zero points, if there are any. uint8 ones are packed.
    zero_points: str | None = None
    scales: str = "float32"
    constant: bool = True

    def operands(self) -> list[Operand]:
        blocks = -(-self.depth // self.block_size)
        limit = 2.0 ** (1 - self.bits) / max(self.depth, 1) ** 0.5
        found = [
            random((self.units, blocks, -(-self.block_size * self.bits // 8)), "uint8"),
            random((self.units, blocks), self.scales, (-limit, limit)),
        ]
        if self.zero_points == "uint8":
            found.append(random((self.units, -(-blocks * self.bits // 8)), "uint8"))
        elif self.zero_points:
            found.append(random((self.units, blocks), self.zero_points, (0, 2**self.bits - 1)))
        return [each.as_constant(self.constant) for each in found]

    def weights(self, codes: Array, scales: Array, zero_points: Array | None = None) -> Array:
        block, place = np.divmod(np.arange(self.depth), self.block_size)
        byte, shift = np.divmod(place * self.bits, 8)
        numbers = (codes[:, block, byte] >> shift) % 2**self.bits
        if zero_points is None:
            return (numbers - 2 ** (self.bits - 1)) * scales[:, block]
        if self.zero_points == "uint8":
            byte, shift = np.divmod(block * self.bits, 8)
            return (numbers - (zero_points[:, byte] >> shift) % 2**self.bits) * scales[:, block]
        return (numbers - zero_points[:, block]) * scales[:, block]


def _in_whole_steps(shape: Shape, block_size: int) -> Operand:
    """Activations that rounding leaves as they are. The size of a step differs between blocks."""

    def make(rng: np.random.Generator) -> Array:
        x = rng.integers(-127, 128, shape).astype(np.float32)
        for row in x.reshape(-1, shape[-1]):
            for block in np.split(row, range(block_size, len(row), block_size)):
                block[rng.integers(len(block))] = rng.choice([-127, 127])
                block /= rng.choice([64, 128, 1024])
        return x

    return Operand(TensorInfo(shape), make)


def product_case(
    scenario: str, rows: Shape, matrix: Matrix, rounds: bool = False, kind: str = "float32"
) -> LayerCase:
    shape = (*rows, matrix.depth)
    x = _in_whole_steps(shape, matrix.block_size) if rounds else random(shape, kind)
    return LayerCase(
        f"{scenario}-may-round" if rounds else scenario,
        _Product(matrix.bits, matrix.block_size, rounds),
        [x, *matrix.operands()],
        lambda x, *parts: x @ matrix.weights(*parts).T,
        magnitude=1,
    )


def gather_case(scenario: str, indices: Operand, matrix: Matrix) -> LayerCase:
    return LayerCase(
        scenario,
        _Gather(matrix.bits, matrix.block_size, matrix.depth),
        [indices, *matrix.operands()],
        lambda picks, *parts: matrix.weights(*parts)[picks],
        matrix.scales,
        magnitude=0,
    )


def cases() -> Iterator[LayerCase]:
    for rounds in (False, True):
        yield from _sizes(rounds)
        yield from _extremes(rounds)
    yield from _formats()
    yield from _bias_and_epilogues()
    yield _within_half_a_step()
    yield from _gathers()
    yield from _refusals()


def _sizes(rounds: bool) -> Iterator[LayerCase]:
    case = partial(product_case, rounds=rounds)
    for rows in ((), (1, 1), (2,), (3,), (2, 35)):
        yield case(f"rows-{'x'.join(map(str, rows)) or 'vector'}", rows, Matrix())
    matrices = {
        **{f"blocks-of-{size}": Matrix(depth=512, block_size=size) for size in (64, 128, 256)},
        "one-block-per-row": Matrix(depth=352, block_size=352),
        "ragged": Matrix(depth=101),
        "shorter-than-a-block": Matrix(depth=5, block_size=64),
        "odd-block-size": Matrix(depth=60, block_size=27),
        "one-unit": Matrix(units=1),
        "many-units": Matrix(units=1001, depth=256),
        "computed-weights": Matrix(constant=False),
    }
    for name, matrix in matrices.items():
        yield case(f"{name}-one-row", (1,), matrix)
        yield case(name, (5,), matrix)
    yield case("no-rows", (0,), Matrix())


def _extremes(rounds: bool) -> Iterator[LayerCase]:
    layer, tag = _Product(round_activations=rounds), "-may-round" * rounds
    ones = literal(np.ones((3, 2)), "float32").as_constant()
    codes = literal(np.repeat([0xFF, 0x00, 0x88], 32).reshape(3, 2, 16), "uint8").as_constant()
    # The largest products, which must not saturate; and zeros, which must stay exact.
    for name, values in (("one-row", [127]), ("rows", [127, -127, 0])):
        x = np.repeat(np.array(values, np.float32), 64).reshape(-1, 64)
        expected = np.outer(values, [7 * 64, -8 * 64, 0])
        yield LayerCase(f"largest-{name}{tag}", layer, [x, codes, ones], expected, exact=True)
    x = np.full((3, 64), 127, np.float32)
    x[1, 40] = np.nan
    expected = np.outer([127, np.nan, 127], [7 * 64, -8 * 64, 0])
    yield LayerCase(f"nan-stays-in-its-row{tag}", layer, [x, codes, ones], expected, exact=True)


def _formats() -> Iterator[LayerCase]:
    """Each costs a compile, so the formats take turns at the four ways to multiply."""
    ragged = partial(Matrix, depth=150)
    yield product_case("2-bits", (3,), ragged(bits=2, block_size=16, zero_points="uint8"), True)
    yield product_case("2-bits", (1,), ragged(bits=2, zero_points="float32", scales="bfloat16"))
    yield product_case("8-bits", (3,), ragged(bits=8, block_size=16, zero_points="uint8"))
    halves = ragged(bits=8, zero_points="float16", scales="float16")
    yield product_case("8-bits", (1,), halves, True)
    for kind in ("float16", "bfloat16"):
        yield product_case("half", (3,), Matrix(), kind=kind)
    yield product_case("no-depth", (2,), Matrix(depth=0))


def _bias_and_epilogues() -> Iterator[LayerCase]:
    matrix, bias = Matrix(), random((35,)).as_constant()
    inputs = [random((2, 3, 128)), *matrix.operands()]

    def sums(x: Array, *parts: Array) -> Array:
        return x @ matrix.weights(*parts).T

    case = partial(LayerCase, magnitude=1)
    yield case("bias", _Product(), [*inputs, bias], lambda *x: sums(*x[:-1]) + x[-1])
    shifted = Matrix(bits=8, block_size=16, zero_points="uint8")
    yield case(
        "zero-points-and-bias",
        _Product(8, 16),
        [inputs[0], *shifted.operands(), bias],
        lambda x, *parts: x @ shifted.weights(*parts[:-1]).T + parts[-1],
    )

    def gated(gate: Array, bias: Array, up: Array) -> Array:
        return (gate + bias) / (1 + np.exp(-gate - bias)) * up

    yield case(
        "block-quantised-gate",
        FusedDescriptor(_Product(), trace(gated)),
        [*inputs, bias, random((2, 3, 35), within=(-1, 1))],
        lambda *x: gated(sums(*x[:3]), *x[3:]),
    )


def _within_half_a_step() -> LayerCase:
    """Each unit gives one activation as a share of its block's peak, so a step is 1 / 127."""
    peaks = np.array([1e4, 1e-3], np.float32)
    shares = np.sin(np.arange(3 * 64)).reshape(3, 64)
    shares[:, ::32] = 1
    steps = np.eye(64, dtype=np.uint8).reshape(64, 2, 16, 2) + 8
    inputs = [
        literal(shares * peaks.repeat(32), "float32"),
        literal(steps[..., 0] + 16 * steps[..., 1]).as_constant(),
        literal(np.tile(1 / peaks, (64, 1))).as_constant(),
    ]
    layer = _Product(round_activations=True)
    return LayerCase("within-half-a-step", layer, inputs, shares, tolerance=0.501 / 127)


def _gathers() -> Iterator[LayerCase]:
    picks = random((2, 9), "int64", (-35, 34))
    yield gather_case("rows", picks, Matrix())
    yield gather_case("one-index", literal(34, "int64"), Matrix())
    yield gather_case("no-indices", random((0,), "int64"), Matrix())
    yield gather_case("ragged", picks, Matrix(depth=101, block_size=64))
    yield gather_case("odd-block-size", picks, Matrix(depth=60, block_size=27))
    yield gather_case("computed-weights", picks, Matrix(constant=False))
    narrow = Matrix(depth=150, bits=2, block_size=16, zero_points="uint8", scales="float16")
    yield gather_case("2-bits", random((9,), "int32", (0, 34)), narrow)
    wide = Matrix(depth=150, bits=8, zero_points="float32")
    yield gather_case("8-bits", random((9,), "uint8", (0, 34)), wide)
    for index in (35, -36, 2**32):
        case = gather_case(f"index-{index}", literal([0, index], "int64"), Matrix())
        yield attrs.evolve(case, expected=Refusal("out of range", InputError, (2, 128)))


def _refusals() -> Iterator[LayerCase]:
    codes, scales = Matrix().operands()
    x, indices = random((2, 128)), random((2,), "int32", (0, 1))
    yield invalid("2, 4 or 8 bits", partial(_Product, bits=3), x, codes, scales)
    yield invalid("must be positive", partial(_Product, block_size=0), x, codes, scales)
    yield invalid("need uint8 codes", _Product(), (2, 129), codes, scales)
    yield invalid("the scales are floats", _Product(), x, codes, (35, 3))
    yield invalid("the zero points are", _Product(), x, codes, scales, random((35, 4), "uint8"))
    yield invalid("the bias is floats", _Product(), x, codes, scales, (34,))
    yield invalid("up to 32 bits", _Product(), random((2, 128), "float64"), codes, scales)
    yield invalid("indices are integers", _Gather(), (2,), codes, scales)
    yield invalid("need uint8 codes", _Gather(depth=96), indices, codes, scales)
    yield invalid("has no rows", _Gather(), indices, *Matrix(units=0).operands())
