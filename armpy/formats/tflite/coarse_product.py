"""REDUCE_PROD of quantised values, with LiteRT's roundings."""

from __future__ import annotations

from armpy.expressions import Symbol
from armpy.layers.quantized.fixed_point import short_multiplier
from armpy.layers.quantized.reductions import element_count
from armpy.layers.quantized.scales import centred, saturated, scale_of
from armpy.network import Tensor
from armpy.tensor import TensorInfo

#: A coarse product takes a layer for each factor, so a longer one is computed in float32.
_MAX_FACTORS = 10_000


def coarse_product(x: Tensor, axes: tuple[int, ...], output: TensorInfo) -> Tensor | None:
    """LiteRT's product, which rescales and rounds after each factor so as to stay within int32.

    The whole change of scale is spread evenly over the factors. Their order matters, and the last
    of `axes` varies fastest. Returns None if there are no factors or too many, or if LiteRT's shift
    is undefined for these scales.
    """
    count = element_count(x, axes)
    if not x.size or count > _MAX_FACTORS:
        return None
    share = float(scale_of(x.info)) / float(scale_of(output)) ** (1 / count)
    multiplier, exponent = (int(each) for each in short_multiplier(share))
    if exponent > 14:
        return None

    def rescale(product: Symbol) -> Symbol:
        return ((((product.cast("int64") * multiplier) >> (14 - exponent)) + 1) >> 1).cast("int32")

    def times(product: Symbol, factor: Symbol) -> Symbol:
        return rescale(product.cast("int64") * centred(factor, x.info))

    kept = (axis for axis in range(x.rank) if axis not in axes)
    factors = x.stored().transpose(*axes, *kept).reshape(count, -1)
    product = factors[0].map(lambda first: centred(first, x.info))
    for position in range(1, count):
        product = product.map(times, factors[position])
    result = product.map(lambda each: saturated(rescale(each), output))
    return result.reshape(*output.shape).labelled(output.quantization)
