"""ONNX Runtime's attention operators, which its transformer optimiser and its exporters write.

Inside this module, queries, keys and values have the shape (batch, heads, positions, head size).
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require, require_rank, scalar, valid_shape
from armpy.formats.common.shapes import broadcast
from armpy.formats.onnx.operators.fused_transformers import plus
from armpy.formats.onnx.operators.integer_products import Zero, matmul_integer_to_float
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import Ints, operator, with_attributes_of
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example, largest
from armpy.tensor import MAX_ELEMENTS, DataType

#: An input that may be omitted.
Maybe = Tensor | None


def _refuse(**inputs: Maybe) -> None:
    if given := [name for name, each in inputs.items() if each is not None]:
        raise UnsupportedError(f"it cannot take {', '.join(given)}")


def _in_heads(x: Tensor, heads: int) -> Tensor:
    require_rank(x, 3)
    batch, length, width = x.shape
    require(heads > 0 < width and width % heads == 0, f"{x.info} does not hold {heads} heads")
    return x.decoded().reshape(batch, length, heads, width // heads).transpose(0, 2, 1, 3)


def _side_by_side(x: Tensor) -> Tensor:
    """The reverse of `_in_heads`."""
    batch, heads, length, size = x.shape
    return x.transpose(0, 2, 1, 3).reshape(batch, length, heads * size)


def _split(x: Tensor, sizes: Ints) -> list[Tensor]:
    return x.network.add_layer(layers.SplitDescriptor(tuple(sizes), -1), x)


def _after(past: Maybe, new: Tensor) -> Tensor:
    return new if past is None else past.decoded().apply(layers.ConcatDescriptor(2), new)


def _grouped_product(x: Tensor, shared: Tensor) -> Tensor:
    """`x @ shared`, where consecutive heads of `x` share one of the other's."""
    (batch, heads, length, size), groups = x.shape, shared.shape[1]
    require(batch == shared.shape[0], f"{x.info} and {shared.info} differ in their batches")
    product = x.reshape(batch, groups, heads // groups * length, size) @ shared
    return product.reshape(batch, heads, length, shared.shape[3])


def _scores(query: Tensor, key: Tensor, scale: float) -> Tensor:
    product = _grouped_product(query, key.transpose(0, 1, 3, 2))
    return product * (scale or int(query.shape[3]) ** -0.5)


def _hidden_keys(mask: Tensor, batch: int, length: int, total: int) -> Tensor:
    """Which of the `total` keys may not be attended to.

    The mask holds each sequence's end, those ends and then the starts, a flag for each key, or a
    flag for each query and key.
    """
    keys = positions(mask.network, total)
    if mask.shape == (batch,):
        return mask.along(0, 4) <= keys
    if mask.shape == (2 * batch,):
        return (mask[:batch].along(0, 4) <= keys) | (mask[batch:].along(0, 4) > keys)
    if mask.shape != ((batch, total) if mask.rank == 2 else (batch, length, total)):
        raise UnsupportedError(f"it cannot take a mask of shape {example(mask.shape)}")
    return (mask[:, None, None] if mask.rank == 2 else mask[:, None]) <= 0


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_length: int,
    mask: Maybe,
    score_bias: Maybe,
    *,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> Tensor:
    scores = _scores(query, key, scale)
    batch, _, length, total = scores.shape
    if mask is not None:
        hidden = _hidden_keys(mask, batch, length, total)
        scores = plus(scores, hidden.cast(scores.dtype) * mask_filter_value)
    if unidirectional:
        own = positions(query.network, length, lambda step: step + past_length)[:, None]
        keys = positions(query.network, total)
        scores = scores.map(lambda v, i, j: np.where(j > i, -np.inf, v), own, keys)
    weights = plus(scores, score_bias).apply(layers.SoftmaxDescriptor(axis=-1))
    return _side_by_side(_grouped_product(weights, value))


@with_attributes_of(_attend)
def _self_attention(
    projected: Tensor,
    mask: Maybe,
    past: Maybe,
    score_bias: Maybe,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: int = 0,  # concerns only `do_rotary`
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Ints = (),
    **attributes: Any,
) -> list[Tensor]:
    """Attention from queries, keys and values that lie side by side. `past` stacks the last two."""
    require(projected.rank == 3, f"its projections {projected.info} are not a batch of sequences")
    sizes = tuple(qkv_hidden_sizes) or (projected.shape[2] // 3,) * 3
    require(len(sizes) == 3, f"{list(sizes)} are not three hidden sizes")
    query, key, value = (_in_heads(each, num_heads) for each in _split(projected.decoded(), sizes))
    if past is not None:
        require(past.rank == 5 and past.shape[0] == 2, f"{past.info} is not past keys and values")
        key, value = _after(past[0], key), _after(past[1], value)
    past_length = key.shape[2] - query.shape[2]
    results = [_attend(query, key, value, past_length, mask, score_bias, **attributes)]
    if sizes[1] == sizes[2]:
        results.append(key.apply(layers.StackDescriptor(0), value))
    return [each.cast(projected.dtype) for each in results]


@operator("Attention", domain=MICROSOFT)
@with_attributes_of(_self_attention)
def attention(
    x: Tensor, weights: Tensor, bias: Maybe = None, mask: Maybe = None, past: Maybe = None,
    score_bias: Maybe = None, past_length: Maybe = None, **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    return _self_attention(plus(matmul(x, weights), bias), mask, past, score_bias, **attributes)


@operator("QAttention", domain=MICROSOFT)
@with_attributes_of(_self_attention)
def quantized_attention(
    x: Tensor, weights: Tensor, bias: Tensor, x_scale: Tensor, w_scale: Tensor, mask: Maybe = None,
    x_zero: Zero = None, w_zero: Zero = None, past: Maybe = None, **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    projected = matmul_integer_to_float(x, weights, x_scale, w_scale, x_zero, w_zero, bias)
    return _self_attention(projected, mask, past, None, **attributes)


@operator("MultiHeadAttention", domain=MICROSOFT)
@with_attributes_of(_attend)
def multi_head_attention(
    x: Tensor, key: Maybe = None, value: Maybe = None, bias: Maybe = None, mask: Maybe = None,
    score_bias: Maybe = None, past_key: Maybe = None, past_value: Maybe = None,
    past_sequence_length: Maybe = None, cache_indirection: Maybe = None,
    *, num_heads: int, **attributes: Any,
) -> list[Tensor]:  # fmt: skip
    """Keys and values of rank 4 are already in heads, and have their bias."""
    _refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if key is None or value is None:
        raise UnsupportedError("it cannot take packed queries, keys and values")
    require_rank(x, 3)
    require_rank(value, key.rank)
    biases: list[Any] = [None] * 3
    if bias is not None:
        biases = _split(bias, (x.shape[2], x.shape[2], bias.size - 2 * x.shape[2]))
    query = _in_heads(plus(x, biases[0]), num_heads)
    key, value = (
        each.decoded() if each.rank == 4 else _in_heads(plus(each, own), num_heads)
        for each, own in zip((key, value), biases[1:], strict=True)
    )
    require(key.shape[1] == value.shape[1] == num_heads, f"it takes {num_heads} heads of each")
    keys, values = _after(past_key, key), _after(past_value, value)
    past_length = keys.shape[2] - key.shape[2]
    result = _attend(query, keys, values, past_length, mask, score_bias, **attributes)
    return [each.cast(x.dtype) for each in (result, keys, values)]


def _rotated(x: Tensor, places: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Rotary embedding at `places`, which has the shape (batch or 1, positions).

    The tables hold a row of angles for each place. These may turn only the start of a head.
    """
    require(cos.rank == 2 and cos.shape == sin.shape, f"{cos.info} and {sin.info} are no tables")
    (*leading, size), pairs = x.shape, cos.shape[1]
    require(2 * pairs <= size, f"{pairs} angles are too many for heads of {size}")
    cos, sin = (each.decoded().take(places)[:, None] for each in (cos, sin))
    parts = (np.s_[0 : 2 * pairs : 2], np.s_[1 : 2 * pairs : 2])
    a, b = (x[..., part] for part in (parts if interleaved else np.s_[:pairs, pairs : 2 * pairs]))
    stack = layers.StackDescriptor(4 if interleaved else 3)
    turned = (a * cos - b * sin).apply(stack, a * sin + b * cos).reshape(*leading, 2 * pairs)
    if 2 * pairs == size:
        return turned
    return turned.apply(layers.ConcatDescriptor(3), x[..., 2 * pairs :])


def _places(ids: Tensor, length: int) -> Tensor:
    """Position ids, which may be given as the first one alone."""
    if ids.rank == 2:
        return ids
    require(ids.size == 1, f"{ids.info} are not position ids")
    return ids.reshape(1, 1) + positions(ids.network, length)


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Tensor:
    if scale != 1:
        raise UnsupportedError(f"it cannot take scale={scale}")
    require(x.rank in (3, 4) and cos.rank == 2 and cos.size, f"it cannot turn {x.info}")
    heads = x.decoded()
    if x.rank == 3:
        heads = _in_heads(x, num_heads or x.shape[2] // (2 * cos.shape[1]))
    if rotary_embedding_dim:
        cos, sin = (each[..., : rotary_embedding_dim // 2] for each in (cos, sin))
    turned = _rotated(heads, _places(position_ids, heads.shape[2]), cos, sin, interleaved)
    return (_side_by_side(turned) if x.rank == 3 else turned).cast(x.dtype)


def _cache_with(past: Maybe, new: Tensor, starts: Tensor, ends: Tensor, capacity: int) -> Tensor:
    """Each sequence's past rows up to its start, then its new rows, and then zeros."""
    batch, heads, length, size = new.shape
    zeros = new.network.fill(new.info.with_shape((batch, heads, 1, size)), 0)
    rows = _after(past, new).apply(layers.ConcatDescriptor(2), zeros)
    held = rows.shape[2] - length - 1

    def source(start: Symbol, end: Symbol, place: Symbol) -> Symbol:
        row = call("where", place < start, place, call("min", place - start, length) + held)
        # Lengths that do not fit the cache give an index that Gather reports.
        return call("where", (start <= held) & (end > 0) & (end <= capacity), row, MAX_ELEMENTS)

    sources = starts.map(source, ends, positions(new.network, capacity))
    return rows.apply(layers.GatherDescriptor(2, batch_dims=1), sources)


def _softmax_with_sinks(scores: Tensor, sinks: Maybe) -> Tensor:
    """A sink is one more score for each head, which takes a share but has no value."""
    softmax = layers.SoftmaxDescriptor(axis=-1)
    if sinks is None:
        return scores.apply(softmax)
    column = broadcast(sinks.cast(scores.dtype).along(1, 4), (*scores.shape[:3], 1))
    return scores.apply(layers.ConcatDescriptor(3), column).apply(softmax)[..., :-1]


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    x: Tensor, key: Maybe, value: Maybe, past_key: Maybe, past_value: Maybe, last_places: Tensor,
    total_length: Tensor, cos: Maybe = None, sin: Maybe = None, position_ids: Maybe = None,
    score_bias: Maybe = None, head_sink: Maybe = None, k_scale: Maybe = None, v_scale: Maybe = None,
    q_norm_weight: Maybe = None, k_norm_weight: Maybe = None, query_seqlens: Maybe = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    qk_output: Literal[0] = 0,
    sliding_window_cache: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> list[Tensor]:  # fmt: skip
    """Attention with a cache, which each sequence fills up to and including its last place."""
    _refuse(k_scale=k_scale, v_scale=v_scale, q_norm_weight=q_norm_weight)
    _refuse(k_norm_weight=k_norm_weight, query_seqlens=query_seqlens)
    require_rank(x, 3)
    fits = num_heads > 0 < kv_num_heads and num_heads % kv_num_heads == 0
    require(fits, f"{num_heads} heads cannot share {kv_num_heads}")
    query, counts = x, (num_heads, kv_num_heads, kv_num_heads)
    if key is None or value is None:
        query, key, value = _split(x, [x.shape[2] // sum(counts) * count for count in counts])
    query, key, value = map(_in_heads, (query, key, value), counts)
    network, (batch, _, length, _) = x.network, query.shape
    require(key.shape[2] == value.shape[2] == length, "it takes a key and a value for each query")
    require(past_key is None or past_key.rank == 4, "its past keys must have rank 4")
    held = 0 if past_key is None else past_key.shape[2]
    total = scalar(total_length, guess=example(held + length))
    require(total >= length, f"{example(length)} queries exceed a total of {example(total)}")
    [capacity] = valid_shape([largest(total, held)], "the total length")

    # Only the first prompt may be padded, and its sequences start at 0.
    ends = last_places.cast(DataType.INT32).reshape(batch, 1) + 1
    starts = ends.map(lambda end: call("max", end - length, 0))
    places = starts + positions(network, length)
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary needs the cosines and the sines")
        ids = places if position_ids is None else _places(position_ids, length)
        query, key = (_rotated(each, ids, cos, sin, rotary_interleaved) for each in (query, key))
    keys = _cache_with(past_key, key, starts, ends, capacity)
    values = _cache_with(past_value, value, starts, ends, capacity)

    def masked(score: Symbol, place: Symbol, end: Symbol, other: Symbol) -> Symbol:
        last = call("min", place, end - 1) if causal else end - 1
        visible = other <= last
        if local_window_size > 0:
            visible &= last - other < min(local_window_size, MAX_ELEMENTS)
        return call("where", visible, score, -np.inf)

    scores = _scores(query, keys[:, :, :total], scale)
    if softcap > 0:
        scores = scores.map(lambda score: call("tanh", score / softcap) * softcap)
    scores = plus(scores, score_bias).map(
        masked, places[:, None, :, None], ends[..., None, None], positions(network, total)
    )
    if head_sink is None and smooth_softmax == 1:
        head_sink = network.add_constant(np.zeros(1, np.float32))
    mixed = _grouped_product(_softmax_with_sinks(scores, head_sink), values[:, :, :total])
    return [each.cast(x.dtype) for each in (_side_by_side(mixed), keys, values)]
