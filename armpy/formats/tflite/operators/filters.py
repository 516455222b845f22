"""SVDF, the bank of low-rank filters over time that keyword spotters use."""

from __future__ import annotations

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.fused_activation import activation_of
from armpy.formats.tflite.operators.node import Node, require_rank
from armpy.formats.tflite.operators.products import product_operands, zero_int32_bias
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor

_STATE = 4


@operator("SVDF")
def svdf(
    node: Node,
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    rank: int,
    fused_activation_function: int,
) -> Tensor:
    """Each filter remembers its latest features. A unit sums `rank` filters over their memories."""
    require_rank(x, 2)
    require_rank(time_weights, 2)
    batch, (filters, memory) = x.shape[0], time_weights.shape
    if state is None or rank < 1 or filters % rank:
        raise ModelError(f"it needs a state, and a rank that divides {filters} filters")
    features = x.apply(
        layers.FullyConnectedDescriptor(transpose_weights=True),
        product_operands(x, feature_weights)[1],
        output=state.info.with_shape((batch, filters)),
    )
    kept = state.reshape(batch, filters, memory)[..., 1:]
    history = kept.apply(layers.ConcatDescriptor(2), features[..., None])
    node.assign(_STATE, history)
    units = filters // rank
    weights = time_weights.reshape(units, 1, 1, rank * memory)
    if bias is None and x.dtype.is_integer:
        bias = zero_int32_bias(weights)
    rows, weights, bias = product_operands(history.reshape(batch, 1, 1, -1), weights, bias)
    layer = layers.Convolution2dDescriptor(groups=units)
    sums = node.apply(layer, rows, weights, bias).reshape(batch, units)
    # LiteRT's integer kernel applies no activation.
    return sums.apply(activation_of(node.record)) if x.dtype.is_float else sums
