"""Vector exp, tanh and erf in float32, with a relative error under 1e-6.

They are for the targets that may not pass wide vectors to OpenCL's built-in functions.
"""

from __future__ import annotations

from collections.abc import Sequence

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
# Adding 1.5 * 2**23 rounds to a whole number, which is left in the low bits.
_ROUNDER, _ROUNDER_BITS = "0x1.8p23f", "0x4b400000"


def exp(writer: StatementWriter, x: str) -> str:
    x = writer.let(f"-104.0f > {x} ? {writer.splat('-104.0f')} : {x}")
    n, fraction = _split_exp(writer, _at_most(writer, x, 89.0))
    # 2**n is applied as two factors, since one could not give a subnormal or infinite result.
    half = writer.of("int32").let(f"{n} >> 1")
    first = _power_of_two(writer, half)
    return f"({fraction} * {first} + {first}) * {_power_of_two(writer, f'{n} - {half}')}"


def tanh(writer: StatementWriter, x: str) -> str:
    grown = _expm1(writer, writer.let(f"2.0f * {_at_most(writer, writer.magnitude(x), 10.0)}"))
    return writer.with_sign_of(x, f"{grown} / ({grown} + 2.0f)")


def erf(writer: StatementWriter, x: str) -> str:
    size = _at_most(writer, writer.magnitude(x), 4.2)
    log_erfc = writer.let(f"{size} * {_polynomial(writer, _LOG_ERFC, size)}")
    return writer.with_sign_of(x, writer.magnitude(_expm1(writer, log_erfc)))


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
