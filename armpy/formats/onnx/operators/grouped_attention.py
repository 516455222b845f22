"""GroupQueryAttention, the attention of the decoders that onnxruntime-genai's builder writes.

A step becomes four layers: RotaryEmbedding, a CacheUpdate each for keys and values, and Attention.
"""

from __future__ import annotations

from typing import Any, Literal

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.common.arguments import require, require_rank, scalar, valid_shape
from armpy.formats.onnx.attention_heads import Maybe, in_heads, refuse, side_by_side, split
from armpy.formats.onnx.grouped_cache import IntegerRows, places_of, step_of, within_window
from armpy.formats.onnx.operators.normalization import rms_normalization
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.operators.rotary import position_ids
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.layers.transformer.attention import attend
from armpy.network import Tensor
from armpy.sizes import at_least, example, largest
from armpy.tensor import MAX_ELEMENTS

_Quantisation = Literal["NONE", "PER_TENSOR", "PER_CHANNEL"]


def _turned_heads(
    x: Tensor, key: Maybe, value: Maybe, counts: tuple[int, int, int],
    norms: list[tuple[Tensor, float]], angles: list[Tensor], interleaved: bool,
) -> list[Tensor]:  # fmt: skip
    """Queries, keys and values, each (batch, positions, heads, size). `x` may hold all three.

    The first two are normalised and turned, if there are norms and angles.
    """
    rotary: dict[str, Any] = {"interleaved": interleaved, "heads_first": False}
    if key is not None and value is not None:
        heads = [*map(in_heads, (x, key, value), counts)]
        require(x.shape[1] == key.shape[1] == value.shape[1], "each query needs a key and a value")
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
        heads[:2] = (
            x.apply(layers.RotaryEmbeddingDescriptor(**rotary), *angles) for x in heads[:2]
        )
    return heads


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
    layer = layers.CacheUpdateDescriptor(capacity, rows_heads_first=False)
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
    qk_output: Literal[0] = 0,
) -> list[Tensor]:  # fmt: skip
    """Attention with a cache, which each sequence fills up to and including its last place."""
    require_rank(x, 3)
    fits = num_heads > 0 < kv_num_heads and num_heads % kv_num_heads == 0
    require(fits, f"{num_heads} heads cannot share {kv_num_heads}")
    require((key is None) == (value is None), "it takes both keys and values, or neither")
    require((past_key is None) == (past_value is None), "it takes both past inputs, or neither")
    require(past_key is None or past_key.rank == 4, "its past keys must have rank 4")
    require(last_places.size == x.shape[0], f"{last_places.info} is not a length for each sequence")
    window = min(local_window_size, MAX_ELEMENTS) if local_window_size > 0 else None
    require(causal or (not window and query_seqlens is None), "a window or padding needs causal=1")
    require(window or not sliding_window_cache, "sliding_window_cache needs a local_window_size")

    length, held = x.shape[1], 0 if past_key is None else past_key.shape[2]
    total = scalar(total_length, guess=example(held + length))
    step = node.once(step_of, last_places, query_seqlens, length, total)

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
        ids = node.once(places_of, step, length) if ids is None else position_ids(ids, length)
        angles = [cos, sin, ids]
    counts = (num_heads, kv_num_heads, kv_num_heads)
    query, *new = _turned_heads(x, key, value, counts, norms, angles, bool(rotary_interleaved))

    # A cache that is smaller than its window cannot evict. It grows, as any other does.
    kept = None
    if window and sliding_window_cache and at_least(held, window) * at_least(total, held + 1):
        refuse(**{"attention_bias once sliding_window_cache evicts": attention_bias})
        step, kept = node.once(within_window, step, held, window)
        capacity = key_count = held + length
    else:
        require(total >= length, f"{example(length)} queries exceed a total of {example(total)}")
        [capacity] = valid_shape([largest(total, held)], "the total length")
        key_count = total if query_seqlens is None else capacity

    storage = [
        _integer_rows("k", k_quant_type, k_scale, kv_cache_bit_width),
        _integer_rows("v", v_quant_type, v_scale, kv_cache_bit_width),
    ]
    present, real = [], []
    for past, rows, integers in zip((past_key, past_value), new, storage, strict=True):
        cache = _cache_with(
            past, integers.encode(rows) if integers else rows, step.starts, capacity
        )
        real.append(integers.decode(cache, x.dtype) if integers else cache)
        present.append(
            cache if kept is None else cache.apply(layers.GatherDescriptor(2, batch_dims=1), kept)
        )

    if head_sink is None and smooth_softmax == 1:
        head_sink = x.network.fill(x.info.with_shape((num_heads,)), 0)
    result = attend(
        query, *real,
        mask=None if attention_bias is None else _bias_for(attention_bias, key_count),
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
    return [side_by_side(result), *present]


def _bias_for(bias: Tensor, key_count: int) -> Tensor:
    """The bias of the keys that count. It may cover unused room too."""
    require_rank(bias, 4)
    return bias[..., :key_count]
