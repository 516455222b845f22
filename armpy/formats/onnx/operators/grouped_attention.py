"""GroupQueryAttention, the attention of the decoders that onnxruntime-genai's builder writes.

A step becomes four layers: RotaryEmbedding, a CacheUpdate each for keys and values, and Attention.
"""

from __future__ import annotations

from typing import Any, Literal

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.arguments import integers, require, require_rank, valid_shape
from armpy.formats.onnx.attention_call import AttentionCall
from armpy.formats.onnx.attention_heads import Maybe, in_heads, side_by_side, split
from armpy.formats.onnx.grouped_cache import IntegerRows, places_of, step_of, within_window
from armpy.formats.onnx.operators.normalization import rms_normalization
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.operators.rotary import position_ids
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import at_least, equal, example, largest
from armpy.tensor import MAX_ELEMENTS

_Quantisation = Literal["NONE", "PER_TENSOR", "PER_CHANNEL"]


def _turned_heads(
    x: Tensor, key: Maybe, value: Maybe, counts: tuple[int, int, int],
    norms: list[tuple[Tensor, float]], angles: list[Tensor], interleaved: bool,
) -> list[Tensor]:  # fmt: skip
    """Queries, keys and values, each (batch, positions, heads, size). `x` may hold all three.

    The first two are normalised and turned, if there are norms and angles.
    """
    rotary: dict[str, Any] = {"interleaved": interleaved, "layout": "positions_first"}
    if key is not None and value is not None:
        heads = [*map(in_heads, (x, key, value), counts)]
    elif angles and not norms:
        layer = layers.RotaryEmbeddingDescriptor(
            **rotary, turned_heads=counts[0] + counts[1], split=counts
        )
        return x.network.add_layer(layer, in_heads(x, sum(counts)), *angles)
    else:
        heads = split(in_heads(x, sum(counts)), counts, axis=2)
    for at, (weight, epsilon) in enumerate(norms):
        heads[at] = rms_normalization(heads[at], weight, epsilon=epsilon)
    if angles:
        layer = layers.RotaryEmbeddingDescriptor(**rotary)
        heads[:2] = (
            each.apply(layer, *angles) if each.shape[1] == x.shape[1] else each
            for each in heads[:2]
        )
    return heads


def _given_places(ids: Tensor, length: int, total: int) -> Tensor:
    """In a first prompt, every sequence counts up from the first of the position ids."""
    ids = position_ids(ids, length)
    is_first_prompt = equal(length, total)
    return ids.map(
        lambda own, first, step: own + (first + step - own) * is_first_prompt,
        ids[:1, :1],
        positions(ids.network, length),
    )


def _integer_rows(name: str, kind: str, scale: Maybe, bits: int) -> IntegerRows | None:
    if kind == "NONE":
        return None
    if scale is None or not bits:
        raise ModelError(f"{name}_quant_type needs {name}_scale and kv_cache_bit_width")
    return IntegerRows(scale, bits)


def _cache_with(past: Maybe, rows: Tensor, starts: Tensor, capacity: int) -> Tensor:
    if past is None:
        batch, _, heads, size = rows.shape
        past = rows.network.fill(rows.info.with_shape((batch, heads, 0, size)), 0)
    layer = layers.CacheUpdateDescriptor(capacity, rows_layout="positions_first")
    return past.apply(layer, rows, starts)


@operator("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(
    node: NodeContext, x: Tensor, key: Maybe, value: Maybe, past_key: Maybe, past_value: Maybe,
    last_places: Tensor, total_length: Tensor, cos: Maybe = None, sin: Maybe = None,
    ids: Maybe = None, attention_bias: Maybe = None, head_sink: Maybe = None,
    k_scale: Maybe = None, v_scale: Maybe = None, q_norm_weight: Maybe = None,
    k_norm_weight: Maybe = None, query_seqlens: Maybe = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    local_window_size: int = -1,
    sliding_window_cache: Literal[0, 1] = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    k_quant_type: _Quantisation = "NONE",
    v_quant_type: _Quantisation = "NONE",
    kv_cache_bit_width: Literal[0, 4, 8] = 0,
    qk_output: Literal[0, 1, 2] = 0,
) -> list[Tensor]:  # fmt: skip
    """Attention with a cache, which each sequence fills up to and including its last place."""
    require_rank(x, 3)
    fits = min(num_heads, kv_num_heads) > 0 and num_heads % kv_num_heads == 0
    require(fits, f"{num_heads} heads cannot share {kv_num_heads}")
    require(key is None or key.rank == 3, "its new keys must have rank 3")
    require((key is None) == (value is None), "it takes both keys and values, or neither")
    require((past_key is None) == (past_value is None), "it takes both past inputs, or neither")
    require(past_key is None or past_key.rank == 4, "its past keys must have rank 4")
    if past_key is not None and past_key.dtype.is_storage_only:
        raise UnsupportedError(f"it cannot take a cache of {past_key.dtype}")
    require(last_places.size == x.shape[0], f"{last_places.info} is not a length for each sequence")
    window = min(local_window_size, MAX_ELEMENTS) if local_window_size > 0 else None
    require(causal or (not window and query_seqlens is None), "a window or padding needs causal=1")
    require(window or not sliding_window_cache, "sliding_window_cache needs a local_window_size")

    length, held = x.shape[1], 0 if past_key is None else past_key.shape[2]
    [total] = integers(total_length, "total_sequence_length", 1, guess=[example(held + length)])
    step = node.once(step_of, last_places, query_seqlens, length, total)
    # A layer without keys of its own reads a cache that an earlier layer has brought up to date.
    shares_cache = key is not None and key.shape[1] != length
    for each in (key, value):
        fits = each is None or each.shape[:2] == (x.shape[0], 0 if shares_cache else length)
        require(fits, "it takes a key and a value for each query, or none")

    norms, angles = [], []
    if q_norm_weight is not None or k_norm_weight is not None:
        if q_norm_weight is None or k_norm_weight is None:
            raise ModelError("it takes both q_norm_weight and k_norm_weight, or neither")
        norms = [
            (q_norm_weight, q_norm_epsilon or qk_norm_epsilon),
            (k_norm_weight, k_norm_epsilon or qk_norm_epsilon),
        ]
    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary needs the cosines and the sines")
        if ids is None:
            ids = node.once(places_of, step, length)
        elif query_seqlens is None:
            ids = node.once(_given_places, ids, length, total)
        angles = [cos, sin, ids]
    counts = (num_heads, kv_num_heads, kv_num_heads)
    query, *new = _turned_heads(x, key, value, counts, norms, angles, bool(rotary_interleaved))

    # A cache that is smaller than its window cannot evict. It grows, as any other does.
    kept = None
    if window and sliding_window_cache and at_least(held, window) * at_least(total, held + 1):
        if attention_bias is not None or qk_output or shares_cache:
            raise UnsupportedError(
                "a sliding_window_cache that evicts needs new keys, no attention_bias "
                "and no qk_output"
            )
        step, kept = node.once(within_window, step, held, window)
        capacity = key_count = held + length
    else:
        require(total >= length, f"{example(length)} queries exceed a total of {example(total)}")
        [capacity] = valid_shape([largest(total, held)], "the total length")
        key_count = total if query_seqlens is None else capacity
        if attention_bias is not None and query_seqlens is not None:
            require_rank(attention_bias, 4)
            room = ((0, 0), (0, 0), (0, 0), (0, capacity - total))
            attention_bias = attention_bias.apply(layers.PadDescriptor(room))

    storage = [
        _integer_rows("k", k_quant_type, k_scale, kv_cache_bit_width),
        _integer_rows("v", v_quant_type, v_scale, kv_cache_bit_width),
    ]
    present, real, starts = [], [], step.ends if shares_cache else step.starts
    for past, rows, coding in zip((past_key, past_value), new, storage, strict=True):
        cache = _cache_with(past, coding.encode(rows) if coding else rows, starts, capacity)
        real.append(coding.decode(cache, x.dtype) if coding else cache)
        present.append(
            cache if kept is None else cache.apply(layers.GatherDescriptor(2, batch_dims=1), kept)
        )

    if head_sink is None and smooth_softmax == 1:
        head_sink = x.network.fill(x.info.with_shape((num_heads,)), 0)
    call = AttentionCall(
        query, *real,
        mask=attention_bias,
        key_lengths=step.key_lengths,
        sinks=head_sink,
        scale=scale or None,
        soft_cap=softcap if softcap > 0 else None,
        causal=bool(causal),
        window=window,
        padded_queries=True,
        key_count=key_count,
        query_layout="positions_first",
        output_layout="positions_first",
    )  # fmt: skip
    results = [side_by_side(call.result()), *present]
    if qk_output and node.wants(3):
        matrix = call.scores(hidden=0) if qk_output == 1 else call.weights()
        results.append(matrix[..., :total].cast(x.dtype))
    return results
