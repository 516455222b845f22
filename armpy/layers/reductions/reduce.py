"""The expansion of the primitive Reduce, to sums, products and extremes over adjacent axes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from armpy.layers.descriptor import are_plain, on_decoded_values
from armpy.layers.quantized.reductions import coarse_product, integer_reduction, real_reduction
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor
from armpy.network.descriptor import Infos, expansion
from armpy.network.primitives.reduce import (
    MAPPED_FOLDS,
    REAL_VALUED,
    ReduceDescriptor,
    adjacent_runs,
)
from armpy.sizes import largest
from armpy.tensor import DataType


@expansion.register(ReduceDescriptor)
def expand_reduce(
    layer: ReduceDescriptor, inputs: Sequence[Tensor], outputs: Infos
) -> Sequence[Tensor] | None:
    [x], [output] = inputs, outputs
    if is_narrow(x.info, output):
        axes = layer.axes_of(layer.axes, x.rank)
        if layer.coarse and layer.operation == "prod":
            exact = coarse_product(x, axes, output)
        else:
            exact = integer_reduction(layer.operation, x, axes, output)
        if exact is not None:
            return [exact]
        if x.size and (real := real_reduction(layer.operation, x, axes, layer.ddof)) is not None:
            return [real.reshape(*output.shape).encoded(output)]
    if are_plain(inputs):
        return _expand_plain(layer, inputs, outputs)
    return on_decoded_values(layer, inputs, outputs)


def _expand_plain(
    layer: ReduceDescriptor, inputs: Sequence[Tensor], outputs: Infos
) -> Sequence[Tensor] | None:
    [x], [output] = inputs, outputs
    if layer.is_basic([x.info], outputs):
        return None
    axes = layer.axes_of(layer.axes, x.rank)
    if layer.operation in REAL_VALUED:
        wide = DataType.FLOAT64 in (x.dtype, output.dtype)
        result = _statistic(layer, x.cast("float64" if wide else "float32"), axes)
        return [result.cast(output.dtype).reshape(*output.shape)]
    if layer.operation in MAPPED_FOLDS:
        fold, function, dtype = MAPPED_FOLDS[layer.operation]
        terms = x.map(lambda each: function(each).cast(dtype or x.dtype))
        return [terms.reduce(fold, axes, layer.keep_dims).cast(output.dtype)]
    if output.dtype is not x.dtype:
        return [x.reduce(layer.operation, axes, layer.keep_dims).cast(output.dtype)]
    if not x.size:
        low, high = x.dtype.limits
        identities = {"sum": 0, "prod": 1, "max": low, "min": high}
        return [x.network.fill(output, identities[layer.operation])]
    if x.dtype is DataType.BOOLEAN:
        operation = "max" if layer.operation in ("sum", "max") else "min"
        return [x.cast("uint8").reduce(operation, axes, layer.keep_dims).cast("bool")]
    for run in reversed(adjacent_runs(axes)):
        x = x.apply(ReduceDescriptor(layer.operation, run, keep_dims=True))
    return [x.reshape(*output.shape)]


def _statistic(layer: ReduceDescriptor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    if layer.operation == "mean":
        return x.sum(axes, layer.keep_dims) / count
    if layer.operation == "l2":
        return x.reduce("sum_square", axes).map(np.sqrt)
    if layer.operation == "log_sum_exp":
        # Subtracting the largest value keeps `exp` from overflowing. An infinite one is not
        # subtracted, because infinity less infinity is NaN.
        peak = x.max(axes, True).map(lambda top: np.where(np.isfinite(top), top, 0))
        total = x.map(lambda each, top: np.exp(each - top), peak).sum(axes, True)
        return total.map(lambda each, top: np.log(each) + top, peak)
    deviations = x - x.mean(axes, True)
    variance = deviations.reduce("sum_square", axes) / largest(count - layer.ddof, 0)
    return variance.map(np.sqrt) if layer.operation == "std" else variance
