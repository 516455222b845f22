"""Each operation of an expression in C, as `armpy.expressions.evaluate` defines it."""

from __future__ import annotations

import itertools

from armpy import DataType
from armpy.expressions.expression import FAMILIES, Expression, Family
from armpy_opencl.codegen import curves, vectors
from armpy_opencl.codegen.block import Block
from armpy_opencl.codegen.target import Target

_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_or_equal": "<=",
    "greater": ">",
    "greater_or_equal": ">=",
}
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_BITWISE = {"and": "&", "or": "|", "xor": "^"}
_CURVES = {"exp": curves.exp, "tanh": curves.tanh, "erf": curves.erf}
_BUILT_IN_NAMES = {"round": "rint", "power": "pow"}
_ROUNDING_MODES = {"round": 8, "floor": 9, "ceil": 10, "trunc": 11}


def vectorises(target: Target, name: str, dtype: DataType) -> bool:
    """Whether an operation that gives `dtype` can be written for vectors."""
    if not dtype.is_float:
        return name != "power"
    if name in _CURVES:
        return dtype is DataType.FLOAT32 or not target.native
    if name in ("sqrt", "floor_div") or FAMILIES[name] is Family.ROUNDING:
        return _has_avx(target) or not target.native
    # Not even on a portable target: in PoCL's vector sin, one huge lane spoils the small ones.
    return FAMILIES[name] is not Family.REAL and name not in ("power", "mod", "fmod")


def rounds_to_whole(expression: Expression) -> bool:
    """Whether a float's last bit can change a typed expression's result by a whole step."""
    return any(
        FAMILIES[step.operation] is Family.ROUNDING
        or step.operation in ("floor_div", "bitcast")
        or (step.operation == "cast" and expression.type_of(at).is_integer)
        for at, step in enumerate(expression.steps)
    )


def write(block: Block, name: str, *operands: str) -> str:
    """The result of an operation on named values, the last of which has the block's type."""
    a, b = operands[0], operands[-1]
    family = FAMILIES[name]
    if family is Family.PREDICATE:
        return vectors.boolean(block.target, block.width, _comparison(block, name, a, b))
    if family is Family.SELECTION:
        chosen = f"{a} != {block.of('bool').splat(0)}"
        return vectors.select(block.target, block.dtype, block.width, chosen, *operands[1:])
    if name == "logical_not":
        return f"{a} ^ {block.splat(1)}"
    if symbol := _BITWISE.get(name.rpartition("_")[2]):
        return f"{a} {symbol} {b}"
    if name in ("max", "min"):
        extreme = extreme_of(name, a, b)
        return f"{a} != {a} ? {a} : {extreme}" if block.dtype.is_float else extreme
    if name == "sign":
        zero = block.splat(0)
        rest = f"{a} == {zero} ? {zero} : {a}"
        return f"{a} > {zero} ? {block.splat(1)} : {a} < {zero} ? {block.splat(-1)} : {rest}"
    return _real(block, name, *operands) if block.dtype.is_float else _integer(block, name, a, b)


def extreme_of(name: str, number: str, other: str) -> str:
    """`max` or `min` where only `other` can be NaN, in the form of x86's instruction."""
    return f"({number} {'>' if name == 'max' else '<'} {other} ? {number} : {other})"


def corrected_quotient(block: Block, a: str, b: str) -> str:
    """Names the float32 `a / b`, exact where it can be. OpenCL lets 6 / 3 fall short of 2.

    The remainder comes from products of 12-bit halves, which are exact; Adreno has no fast `fma`.
    A correctly rounded quotient stays as it is.
    """

    def halves(x: str) -> tuple[str, str]:
        high = block.let(block.reinterpret(f"{block.unsigned.reinterpret(x)} & 0xfffff000u"))
        return high, block.let(f"{x} - {high}")

    quotient = block.let(f"{a} / {b}")
    products = [f"{x} * {y}" for x, y in itertools.product(halves(quotient), halves(b))]
    error = block.let(f"({' - '.join([a, *products])}) / {b}")
    no_underflow = f"fmin(fabs({a}), fabs({quotient})) > 0x1p-64f"
    return block.let(f"{no_underflow} && isfinite({error}) ? {quotient} + {error} : {quotient}")


def _has_avx(target: Target) -> bool:
    return target.has("avx2") or target.has("avx512f")


def _comparison(block: Block, name: str, a: str, b: str) -> str:
    if name in _COMPARISONS:
        return f"{a} {_COMPARISONS[name]} {b}"
    if name == "is_inf" and block.dtype.is_float:
        return f"{block.magnitude(a)} == {block.splat('INFINITY')}"
    return f"{a} != {a}" if block.dtype.is_float else f"{block.splat(0)} != {block.splat(0)}"


def _real(block: Block, name: str, *operands: str) -> str:
    a, b = operands[0], operands[-1]
    zero = block.splat(0)
    match name:
        case "add" | "sub" | "mul" | "div":
            return f"{a} {_ARITHMETIC[name]} {b}"
        case "neg":
            return f"-{a}"
        case "abs":
            return block.magnitude(a)
        case "floor_div":
            return _real(block, "floor", block.let(f"{a} / {b}"))
        case "mod":
            rest = block.let(f"fmod({a}, {b})")
            moved = f"({rest} < {zero}) != ({b} < {zero}) ? {rest} + {b} : {rest}"
            return f"{rest} == {zero} ? {block.with_sign_of(b, zero)} : {moved}"
        case "round_away":
            whole = block.let(_real(block, "trunc", a))
            away = f"{whole} + {block.with_sign_of(a, block.splat(1))}"
            return f"{block.magnitude(f'{a} - {whole}')} >= 0.5f ? {away} : {whole}"
    if block.target.native and name in _CURVES and block.dtype is DataType.FLOAT32:
        return _CURVES[name](block, a)
    if block.target.native and block.width > 1:
        packed = "ps" if block.dtype is DataType.FLOAT32 else "pd"
        if name == "sqrt":
            return block.instruction(f"vsqrt{packed}", a)
        return block.instruction(f"vround{packed} ${_ROUNDING_MODES[name]},", a)
    return f"{_BUILT_IN_NAMES.get(name, name)}({', '.join(operands)})"


def _integer(block: Block, name: str, a: str, b: str) -> str:
    zero, unsigned = block.splat(0), block.unsigned
    match name:
        case "add" | "sub" | "mul":
            return _wrapping(block, a, _ARITHMETIC[name], b)
        case "neg":
            return _wrapping(block, zero, "-", a)
        case "abs":
            return f"{a} < {zero} ? {_wrapping(block, zero, '-', a)} : {a}"
        case "bitwise_not":
            return f"~{a}"
        case "shift_left" | "shift_right":
            # OpenCL takes the count modulo the width; NumPy shifts everything out.
            fits = f"{unsigned.cast(b)} < {unsigned.splat(block.bits)}"
            if name == "shift_left":
                return f"{fits} ? {_wrapping(block, a, '<<', b)} : {zero}"
            if block.dtype.is_unsigned:
                return f"{fits} ? {a} >> {b} : {zero}"
            return f"{a} >> ({fits} ? {b} : {block.splat(block.bits - 1)})"
        case "multiply_high":
            return _multiply_high(block, a, b)
        case "power":
            return _power(block, a, b)
    return _division(block, name, a, b)


def _wrapping(block: Block, a: str, symbol: str, b: str) -> str:
    """Signed overflow is undefined, and C promotes narrow scalars to signed int."""
    unsigned = block.of("uint32") if block.width == 1 and block.bits < 32 else block.unsigned
    return block.cast(f"{unsigned.cast(a)} {symbol} {unsigned.cast(b)}")


def _division(block: Block, name: str, a: str, b: str) -> str:
    """Never divides by 0 or -1, which can trap."""
    zero, one = block.splat(0), block.splat(1)
    if block.dtype.is_unsigned:
        unsafe, instead = f"{b} == {zero}", zero
    else:
        unsafe, instead = f"({b} == {zero}) | ({b} == -{one})", _wrapping(block, a, "*", b)
    divisor = block.let(f"{unsafe} ? {one} : {b}")
    quotient = block.let(f"{a} / {divisor}")
    rest = block.let(f"{a} - {quotient} * {divisor}")
    result = rest if name in ("mod", "fmod") else f"({unsafe} ? {instead} : {quotient})"
    if name in ("div", "fmod") or block.dtype.is_unsigned:
        return result
    floored = f"{rest} + {b}" if name == "mod" else f"{quotient} - {one}"
    return f"({rest} != {zero}) & (({rest} ^ {b}) < {zero}) ? {floored} : {result}"


def _power(block: Block, base: str, exponent: str) -> str:
    result, square, left = block.let("1"), block.let(base), block.unsigned.let(exponent)
    block.statements.append(
        f"for (; {left}; {left} >>= 1, {square} = {_wrapping(block, square, '*', square)}) "
        f"if ({left} & 1) {result} = {_wrapping(block, result, '*', square)};"
    )
    if block.dtype.is_unsigned:
        return result
    return f"{exponent} < 0 && {base} != 1 && {base} != -1 ? 0 : {result}"


def _multiply_high(block: Block, a: str, b: str) -> str:
    half = "0x40000000L"
    if block.width == 1 or not _has_avx(block.target):
        wide, bits = block.of("int64"), block.unsigned.reinterpret
        whole = block.cast(f"({wide.cast(a)} * {wide.cast(b)} + {half}) >> 31")
        if block.target.native:
            return whole
        high, low = bits(f"mul_hi({a}, {b})"), f"({bits(a)} * {bits(b)})"
        in_halves = block.reinterpret(f"({high} << 1) + ((({low} >> 30) + 1u) >> 1)")
        return f"WIDE_OR_NARROW({whole}, {in_halves})"
    # vpmuldq multiplies the even lanes, so the odd ones take a second turn.
    pairs = Block(block.target, block.width // 2, DataType.UINT64, block.statements)
    evens = [pairs.let(pairs.reinterpret(each)) for each in (a, b)]
    odds = [pairs.let(f"{each} >> 32") for each in evens]
    even = block.reinterpret(f"({pairs.instruction('vpmuldq', *evens)} + {half}) >> 31")
    odd = block.reinterpret(f"({pairs.instruction('vpmuldq', *odds)} + {half}) << 1")
    lanes = ", ".join(str(lane + lane % 2 * block.width) for lane in range(block.width))
    return f"__builtin_shufflevector({even}, {odd}, {lanes})"
