"""The operators of hybrid decoders, such as Qwen3.5 and LFM2, whose states have a fixed size."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.common.arguments import require, require_rank, valid_shape
from armpy.formats.common.shapes import broadcast
from armpy.formats.onnx.attention_heads import Maybe, in_heads, refuse, side_by_side, split
from armpy.formats.onnx.operators.activations import activation as activated
from armpy.formats.onnx.operators.convolution import conv
from armpy.formats.onnx.operators.normalization import rms_normalization
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import operator
from armpy.layers.transformer.attention import default_scale
from armpy.network import Tensor
from armpy.tensor import TensorInfo

_Rule = Literal["linear", "gated", "delta", "gated_delta"]
_Switch = Literal[0, 1]


def _silu(x: Tensor) -> Tensor:
    return x * activated("sigmoid", x)


def _attend_linearly(
    query: Tensor, keys: Tensor, values: Tensor, state: Maybe, log_decay: Maybe, rates: Maybe,
    rule: _Rule, scale: float,
) -> list[Tensor]:  # fmt: skip
    """The layer's outputs in float32. Both gates have rank 3, with any heads side by side."""
    (batch, tokens, heads, value_size), key_size = values.shape, query.shape[3]
    if state is None:
        state = query.network.fill(TensorInfo((batch, heads, key_size, value_size)), 0)
    gates = [query.network.fill(TensorInfo((batch, tokens, heads, 1)), 1)]
    if "gated" in rule:
        if log_decay is None:
            raise ModelError(f"update_rule {rule!r} needs a decay")
        gates = [in_heads(log_decay.decoded().map(np.exp), heads)]
    if "delta" in rule:
        if rates is None:
            raise ModelError(f"update_rule {rule!r} needs a beta")
        is_full = rates.rank == 3 and rates.shape[2] == heads
        gates.append(rates if is_full else broadcast(rates, (batch, tokens, heads)))
    inputs = (each.decoded() for each in (query, keys, values, state, *gates))
    layer = layers.LinearAttentionDescriptor(scale or default_scale(key_size))
    return query.network.add_layer(layer, *inputs)


@operator("LinearAttention", domain=MICROSOFT)
def linear_attention(
    query: Tensor, key: Tensor, value: Tensor, state: Maybe = None, decay: Maybe = None,
    beta: Maybe = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: _Rule = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,  # a hint, which changes no result
    state_window: Literal[0] = 0,
) -> list[Tensor]:  # fmt: skip
    """There may be fewer heads of keys than `kv_num_heads`."""
    query, values = in_heads(query, q_num_heads), in_heads(value, kv_num_heads)
    require_rank(key, 3)
    keys = in_heads(key, key.shape[2] // query.shape[3])
    result, last = _attend_linearly(query, keys, values, state, decay, beta, update_rule, scale)
    return [
        side_by_side(result).cast(query.dtype),
        last.cast((query if state is None else state).dtype),
    ]


def _unit_length(x: Tensor) -> Tensor:
    real = x.decoded()
    return real * ((real * real).sum(-1, keep_dims=True) + 1e-12) ** -0.5


def _log_decay(
    decay: Tensor, a_log: Maybe, dt_bias: Maybe, activation: str, lower_bound: float
) -> Tensor:
    """`decay` has the shape (batch, tokens, heads, key size or 1)."""
    if activation == "none":
        return decay
    if a_log is None or dt_bias is None:
        raise ModelError(f"gate_activation {activation!r} needs a_log and dt_bias")
    rate = a_log.map(np.exp).along(2, 4)
    shifted = decay.decoded() + dt_bias.reshape(decay.shape[2], -1)
    if activation in ("softplus", "qwen"):
        return -rate * activated("soft_relu", shifted)
    return activated("sigmoid", rate * shifted) * lower_bound


@operator("GatedDeltaNet", domain=MICROSOFT)
def gated_delta_net(
    query: Tensor, key: Maybe = None, value: Maybe = None, cu_seqlens: Maybe = None,
    decay: Maybe = None, beta: Maybe = None, state: Maybe = None, a_log: Maybe = None,
    dt_bias: Maybe = None, capture_count: Maybe = None, state_update_active: Maybe = None,
    *,
    update_rule: _Rule = "gated_delta",
    scale: float = 0.0,
    gate_activation: Literal["none", "softplus", "qwen", "sigmoid", "kda"] = "none",
    gate_lower_bound: float = -5.0,
    beta_activation: Literal["none", "sigmoid"] = "none",
    qk_l2_norm: _Switch = 0,
    chunk_size: int = 64,  # a hint, which changes no result
    state_update_capacity: Literal[0] = 0,
) -> list[Tensor]:  # fmt: skip
    """Its state is transposed. One axis may count all the sequences' tokens, or two may."""
    refuse(cu_seqlens=cu_seqlens, capture_count=capture_count)
    require((key is None) == (value is None), "it takes both keys and values, or neither")
    require(state is None or state.rank == 4, "its state must have rank 4")
    if key is None or value is None:
        if state is None:
            raise ModelError("packed queries, keys and values need an initial_state")
        query, key, value = _unpacked(query, *state.shape[1:])
    require(query.rank == key.rank == value.rank in (3, 4), f"it cannot take queries {query.info}")
    leading, heads = query.shape[:-2], value.shape[-2]
    if query.rank == 3:
        if state is None:
            raise ModelError("without cu_seqlens, it needs an initial_state")
        sequences = (state.shape[0], leading[0] // (state.shape[0] or 1))
    else:
        sequences = (leading[0], leading[1])

    def by_sequence(x: Tensor) -> Tensor:
        require(x.shape[: len(leading)] == leading, f"{x.info} lacks some of the tokens")
        return x.reshape(*sequences, *x.shape[len(leading) :])

    queries, keys, values = map(by_sequence, (query, key, value))
    if qk_l2_norm:
        queries, keys = _unit_length(queries), _unit_length(keys)
    if decay is not None:
        decay = by_sequence(decay)
        decay = decay if decay.rank == 4 else in_heads(decay, heads)
        decay = side_by_side(_log_decay(decay, a_log, dt_bias, gate_activation, gate_lower_bound))
    if beta is not None:
        beta = by_sequence(beta).decoded()
        beta = activated("sigmoid", beta) if beta_activation == "sigmoid" else beta
    state = None if state is None else state.transpose(0, 1, 3, 2)
    result, last = _attend_linearly(queries, keys, values, state, decay, beta, update_rule, scale)
    return [
        result.reshape(*leading, *result.shape[2:]).cast(query.dtype),
        last.transpose(0, 1, 3, 2),
    ]


def _unpacked(x: Tensor, heads: int, value_size: int, key_size: int) -> list[Tensor]:
    require(x.rank in (2, 3) and key_size, f"{x.info} are not packed queries, keys and values")
    *leading, width = x.shape
    key_heads = (width - heads * value_size) // (2 * key_size)
    shapes = [(key_heads, key_size), (key_heads, key_size), (heads, value_size)]
    parts = split(x, [*map(math.prod, shapes)])
    return [part.reshape(*leading, *shape) for part, shape in zip(parts, shapes, strict=True)]


@operator("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(
    a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Maybe = None
) -> list[Tensor]:
    decay = (activated("soft_relu", a.decoded() + dt_bias) * decay_scale).cast(a.dtype)
    return [decay] if b is None else [decay, activated("sigmoid", b)]


@operator("CausalConvWithState", domain=MICROSOFT)
def causal_convolution(
    x: Tensor, weights: Tensor, bias: Maybe = None, state: Maybe = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
    channels_last: _Switch = 0,
    ndim: Literal[1] = 1,
    state_window: Literal[0] = 0,
    state_length: Literal[0] = 0,
    state_channels_last: Literal[-1] = -1,
    state_update_capacity: Literal[0] = 0,
    input_channels: Literal[0] = 0,
    input_channel_offset: Literal[0] = 0,
) -> list[Tensor]:  # fmt: skip
    """A depthwise convolution over the state's positions and then the new ones."""
    require_rank(weights, 3)
    require(x.rank == 3 or (channels_last and x.rank > 3), f"it cannot convolve {x.info}")
    require(dilation > 0 and weights.shape[2] > 0, "the dilation and the window must be positive")
    axis, held = 1 if channels_last else 2, (weights.shape[2] - 1) * dilation
    shape = valid_shape((*x.shape[:axis], held, *x.shape[axis + 1 :]), "the state's shape")
    state = x.network.fill(x.info.with_shape(shape), 0) if state is None else state
    require(state.shape == shape, f"{state.info} is not the state of {x.info} and {weights.info}")

    def positions_first(each: Tensor) -> Tensor:
        if channels_last:
            return each.reshape(*each.shape[:2], math.prod(each.shape[2:]))
        return each.transpose(0, 2, 1)

    def as_given(each: Tensor) -> Tensor:
        if channels_last:
            return each.reshape(*each.shape[:2], *x.shape[2:])
        return each.transpose(0, 2, 1)

    # Models transpose their tokens for this operator, and so those transposes cancel.
    rows = positions_first(state).apply(layers.ConcatDescriptor(1), positions_first(x))
    line = rows.transpose(0, 2, 1)
    result = conv(line, weights, bias, dilations=[dilation], group=line.shape[1]).transpose(0, 2, 1)
    if activation != "none":
        result = _silu(result.decoded()).cast(x.dtype)
    return [as_given(result), as_given(rows[:, x.shape[axis] :])]


@operator("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_normalization(
    x: Tensor, scale: Tensor, gate: Tensor,
    *, epsilon: float = 1e-5, activation: Literal["silu", "swish", "sigmoid"] = "silu",
) -> Tensor:  # fmt: skip
    """Each run of as many elements as `scale` has is normalised by itself."""
    fits = x.rank and scale.rank == 1 and scale.size and x.shape[-1] % scale.size == 0
    require(fits and gate.shape == x.shape, f"{scale.info} and {gate.info} do not fit {x.info}")
    rows = x.decoded().reshape(*x.shape[:-1], x.shape[-1] // scale.size, scale.size)
    normalized = rms_normalization(rows, scale.decoded(), epsilon=epsilon).reshape(*x.shape)
    gate = gate.decoded()
    factor = activated("sigmoid", gate) if activation == "sigmoid" else _silu(gate)
    return (normalized * factor).cast(x.dtype)
