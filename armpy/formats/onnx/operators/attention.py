"""ONNX Runtime's attention operators, which its transformer optimiser and its exporters write.

Inside this module, queries, keys and values have the shape (batch, heads, positions, head size).
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import require, require_rank
from armpy.formats.onnx.operators.fused_transformers import plus
from armpy.formats.onnx.operators.integer_products import Zero, matmul_integer_to_float
from armpy.formats.onnx.operators.linear_algebra import matmul
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import Ints, operator, with_attributes_of
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example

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
