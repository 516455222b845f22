"""Vector exp, tanh, erf, sin and cos in float32, with a relative error under 1e-6.

They are for the targets that may not pass wide vectors to OpenCL's built-in functions.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from armpy import DataType
from armpy_opencl.codegen.statements import StatementWriter

# Minimax fits, highest power first: (exp(r) - 1 - r) / r**2 for |r| <= ln(2) / 2, and
# log(erfc(x)) / x up to 4.2, weighted by its effect on the relative error of erf.
_EXPM1 = (0.0013882528, 0.008366543, 0.0416672, 0.16666543, 0.49999997)
_LOG_ERFC = (
    7.1265345e-06,
    -0.00010037578,
    0.00057771086,
    -0.0015783623,
    8.415253e-05,
    0.019187324,
    -0.10278508,
    -0.63661885,
    -1.1283792,
)
# The same for (2**r - 1) / r, with |r| <= 1 / 2.
_EXP2 = (0.0013264727, 0.009671513, 0.055507336, 0.24022242, 0.693147)
# Taylor's series in r**2, for |r| <= pi / 4: (sin(r) - r) / r**3 and (cos(r) - 1) / r**2.
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in (4, 3, 2, 1))
_COS = tuple((-1) ** n / math.factorial(2 * n) for n in (5, 4, 3, 2, 1))
# pi / 2 in parts. All but the last have 11 bits, so their products with a count of quarter turns
# are exact up to the largest angle.
_QUARTER_TURN = ("0x1.92p+0f", "0x1.fb4p-12f", "0x1.444p-24f", "0x1.68cp-39f", "0x1.1a6264p-54f")
_LARGEST_ANGLE = 8192.0
# Adding 1.5 * 2**23 rounds to a whole number, which is left in the low bits.
_ROUNDER, _ROUNDER_BITS = "0x1.8p23f", "0x4b400000"


def exp(writer: StatementWriter, x: str) -> str:
    x = writer.let(f"-104.0f > {x} ? {writer.splat('-104.0f')} : {x}")
    n, fraction = _split_exp(writer, _at_most(writer, x, 89.0))
    # 2**n is applied as two factors, since one could not give a subnormal or infinite result.
    half = writer.of("int32").let(f"{n} >> 1")
    first = _power_of_two(writer, half)
    return f"({fraction} * {first} + {first}) * {_power_of_two(writer, f'{n} - {half}')}"


def softmax_exp(writer: StatementWriter, xs: Sequence[str]) -> list[str]:
    """A cheaper exp of each of `xs`, which are at most 0. Subnormal results, which are slow, are 0.

    Its error grows with |x|, but stays near that of rounding `x`. The steps for the several
    vectors alternate, so that a processor need not wait for each one's result.
    """
    # The exponent's bias is added with the rounder, so that one shift makes a power of two.
    rounder = f"({_ROUNDER} + 127.0f)"
    shifted = [writer.let(f"{x} * 1.44269504f + {rounder}") for x in xs]
    negated = [writer.let(f"{rounder} - {each}") for each in shifted]
    rests = [writer.let(f"{x} * 1.44269504f + {n}") for x, n in zip(xs, negated, strict=True)]
    powers = [f"{_EXP2[0]}f"] * len(xs)
    for coefficient in (*_EXP2[1:], 1.0):
        powers = [
            writer.let(f"{power} * {rest} + {coefficient}f")
            for power, rest in zip(powers, rests, strict=True)
        ]
    scales = [writer.reinterpret(f"{writer.unsigned.reinterpret(each)} << 23") for each in shifted]
    return [
        writer.let(f"{x} < -87.0f ? {writer.splat('0.0f')} : {power} * {scale}")
        for x, power, scale in zip(xs, powers, scales, strict=True)
    ]


def tanh(writer: StatementWriter, x: str) -> str:
    grown = _expm1(writer, writer.let(f"2.0f * {_at_most(writer, writer.magnitude(x), 10.0)}"))
    return writer.with_sign_of(x, f"{grown} / ({grown} + 2.0f)")


def erf(writer: StatementWriter, x: str) -> str:
    size = _at_most(writer, writer.magnitude(x), 4.2)
    log_erfc = writer.let(f"{size} * {_polynomial(writer, _LOG_ERFC, size)}")
    return writer.with_sign_of(x, writer.magnitude(_expm1(writer, log_erfc)))


def sin(writer: StatementWriter, x: str) -> str:
    return _with_large_angles(writer, "sin", x, _sine(writer, x, quarter_turns=0))


def cos(writer: StatementWriter, x: str) -> str:
    return _with_large_angles(writer, "cos", x, _sine(writer, x, quarter_turns=1))


def _sine(writer: StatementWriter, x: str, quarter_turns: int) -> str:
    """sin(x + quarter_turns * pi / 2), for |x| up to `_LARGEST_ANGLE`."""
    bits = writer.unsigned
    shifted = writer.let(f"{x} * 0.63661977f + {_ROUNDER}")
    turns, r = writer.let(f"{shifted} - {_ROUNDER}"), x
    for part in _QUARTER_TURN:
        r = writer.let(f"{r} - {turns} * {part}")
    square = writer.let(f"{r} * {r}")
    odd = writer.let(f"{r} * ({square} * {_polynomial(writer, _SIN, square)} + 1.0f)")
    even = writer.let(f"{square} * {_polynomial(writer, _COS, square)} + 1.0f")
    quadrant = bits.let(f"{bits.reinterpret(shifted)} + {quarter_turns}u")
    chosen = bits.reinterpret(f"({quadrant} & 1u) == 0u ? {odd} : {even}")
    return writer.let(writer.reinterpret(f"{chosen} ^ (({quadrant} & 2u) << 30)"))


def _with_large_angles(writer: StatementWriter, function: str, x: str, result: str) -> str:
    """Mend the rare lanes that `_sine` cannot do, one at a time, with the built-in function."""
    is_large = writer.of("int32").let(f"{writer.magnitude(x)} > {_LARGEST_ANGLE}f")
    any_large, width = is_large, writer.width
    while width > 1:
        width //= 2
        halves = attrs.evolve(writer, width=width, dtype=DataType.INT32)
        any_large = halves.let(f"{any_large}.lo | {any_large}.hi")
    writer.statements.append(
        f"if ({any_large}) for (int lane = 0; lane < {writer.width}; lane++) "
        f"if ({is_large}[lane]) {result}[lane] = {function}({x}[lane]);"
    )
    return result


def _expm1(writer: StatementWriter, x: str) -> str:
    """exp(x) - 1, for |x| under 87."""
    n, fraction = _split_exp(writer, x)
    scale = _power_of_two(writer, n)
    return writer.let(f"{fraction} * {scale} + ({scale} - 1.0f)")


def _split_exp(writer: StatementWriter, x: str) -> tuple[str, str]:
    """The integer n and the fraction f for which exp(x) = 2**n * (1 + f)."""
    shifted = writer.let(f"{x} * 1.44269504f + {_ROUNDER}")
    whole = writer.let(f"{shifted} - {_ROUNDER}")
    # ln(2) is split in two. The first part has so few bits that its product is exact.
    r = writer.let(f"{whole} * -0x1.62ep-1f + {x}")
    r = writer.let(f"{whole} * -3.19461849e-5f + {r}")
    integers = writer.of("int32")
    n = integers.let(f"({integers.reinterpret(shifted)} & 0x7fffffff) - {_ROUNDER_BITS}")
    return n, writer.let(f"{r} * {r} * {_polynomial(writer, _EXPM1, r)} + {r}")


def _power_of_two(writer: StatementWriter, n: str) -> str:
    return writer.let(writer.reinterpret(f"{writer.unsigned.cast(f'{n} + 127')} << 23"))


def _at_most(writer: StatementWriter, x: str, limit: float) -> str:
    """The smaller of `x` and `limit`. A NaN stays NaN."""
    return writer.let(f"{limit}f < {x} ? {writer.splat(f'{limit}f')} : {x}")


def _polynomial(writer: StatementWriter, coefficients: Sequence[float], x: str) -> str:
    total = f"{coefficients[0]}f"
    for coefficient in coefficients[1:]:
        total = f"({total} * {x} + {coefficient}f)"
    return writer.let(total)
