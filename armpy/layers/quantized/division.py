"""LiteRT's quantised division, which multiplies by a fixed-point reciprocal."""

from __future__ import annotations

import math

from armpy.expressions import Symbol, call
from armpy.layers.quantized.fixed_point import rounding_shift, split_scale
from armpy.layers.quantized.fixed_point_functions import bit_length, reciprocal
from armpy.layers.quantized.lookup_tables import by_lookup
from armpy.layers.quantized.scales import centred, saturated, scale_of
from armpy.network import Tensor
from armpy.tensor import TensorInfo


def quotient(x: Tensor, y: Tensor, output: TensorInfo) -> Tensor:
    """The stored values of `x / y`.

    LiteRT stops with an error at a divisor of zero. Here the result saturates, and 0 / 0 is 0.
    """
    left, right, result = (float(scale_of(each)) for each in (x.info, y.info, output))
    # The factor may be above the limit of `split_scale` and still give results in range, when the
    # divisor is large. So its exponent is taken out first.
    fraction, exponent = math.frexp(left / (right * result))
    multiplier, carry = (int(each) for each in split_scale(fraction))

    def divide(dividend: Symbol, divisor: Symbol) -> Symbol:
        a, b = centred(dividend, x.info), centred(divisor, y.info)
        a, size = call("where", b < 0, -a, a), call("max", abs(b), 1)
        headroom = 31 - bit_length(a ^ (a >> 31))
        product = call("multiply_high", a << headroom, reciprocal(size))
        places = headroom + bit_length(size) - 1 - (exponent + carry)
        # The shift is clipped to what an int32 allows. A longer one gives 0 (see `places < 32`
        # below), and with a shorter one the result saturates anyway.
        steps = rounding_shift(
            call("multiply_high", product, multiplier), call("clip", places - 1, 0, 31)
        )
        return saturated(
            call("where", b == 0, call("sign", a) << 16, steps * (places < 32)), output
        )

    bytes_only = x.dtype.itemsize == y.dtype.itemsize == 1
    return by_lookup(divide, [x, y]) if bytes_only else x.map(divide, y)
