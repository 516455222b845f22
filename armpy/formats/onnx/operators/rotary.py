"""Rotary embeddings: ONNX's own, and those of com.microsoft."""

from __future__ import annotations

from typing import Literal

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import require
from armpy.formats.onnx.attention_heads import Maybe, in_heads
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import Ints, NodeContext, operator
from armpy.layers.positions import positions
from armpy.network import Tensor


def _rotated(x: Tensor, heads: int, interleaved: int, *angles: Tensor) -> Tensor:
    """Turn (batch, heads, positions, size), or (batch, positions, width) with so many heads."""
    require(x.rank in (3, 4), f"it takes an input of rank 3 or 4, not {x.info}")
    layout = "heads_first" if x.rank == 4 else "positions_first"
    layer = layers.RotaryEmbeddingDescriptor(bool(interleaved), layout)
    return (x if x.rank == 4 else in_heads(x, heads)).apply(layer, *angles).reshape(*x.shape)


def _first_angles(cos: Tensor, sin: Tensor, rotated_size: int) -> tuple[Tensor, Tensor]:
    """The cosines and sines that turn so many elements of a head. 0 stands for all of them."""
    require(cos.rank and cos.shape[-1], f"{cos.info} holds no angles")
    pairs = rotated_size // 2 if rotated_size else cos.shape[-1]
    fits = 0 < pairs <= cos.shape[-1] and rotated_size % 2 == 0
    require(fits, f"{cos.info} does not fit a rotary_embedding_dim of {rotated_size}")
    return cos[..., :pairs], sin[..., :pairs]


def _head_count(x: Tensor, cos: Tensor, num_heads: int) -> int:
    """Unless the attribute says otherwise, the tables cover a whole head."""
    return num_heads or (x.shape[2] // (2 * cos.shape[-1]) if x.rank == 3 else 0)


def position_ids(ids: Tensor, length: int) -> Tensor:
    """Ids of shape (batch or 1, positions), which a model may give as the first one alone."""
    if ids.rank == 2:
        return ids
    require(ids.size == 1, f"{ids.info} are not position ids")
    return ids.reshape(1, 1) + positions(ids.network, length)


def _require_no_scale(scale: float) -> None:
    if scale != 1:
        raise UnsupportedError(f"it cannot take scale={scale}")


@operator("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor, cos: Tensor, sin: Tensor, ids: Maybe = None,
    *, interleaved: int = 0, num_heads: int = 0, rotary_embedding_dim: int = 0,
) -> Tensor:  # fmt: skip
    angles = _first_angles(cos, sin, rotary_embedding_dim)
    if not rotary_embedding_dim and x.rank in (3, 4):
        size = x.shape[3] if x.rank == 4 else in_heads(x, num_heads).shape[3]
        angles = _first_angles(cos, sin, size)
    return _rotated(x, num_heads, interleaved, *angles, *([] if ids is None else [ids]))


@operator("RotaryEmbedding", domain=MICROSOFT)
def microsoft_rotary_embedding(
    node: NodeContext, x: Tensor, ids: Tensor, cos: Tensor, sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Tensor:  # fmt: skip
    _require_no_scale(scale)
    require(x.rank in (3, 4), f"it takes an input of rank 3 or 4, not {x.info}")
    angles = node.once(_first_angles, cos, sin, rotary_embedding_dim)
    ids = node.once(position_ids, ids, x.shape[-2])
    return _rotated(x, _head_count(x, cos, num_heads), interleaved, *angles, ids)


def _sectioned(table: Tensor, ids: Tensor, sections: tuple[int, ...], woven: int) -> Tensor:
    """For each token, each angle from the row that one of its three positions names."""
    pairs = table.shape[1]
    fits = len(sections) == 3 and min(sections) >= 0 and sum(sections) == pairs
    require(fits, f"mrope_section {list(sections)} does not divide {pairs} angles into three parts")
    stream = np.repeat([0, 1, 2], sections)
    if woven:
        stream[:] = 0
        stream[1 : 3 * sections[1] : 3], stream[2 : 3 * sections[2] : 3] = 1, 2
    # A Gather would count a negative id from the end.
    rows = table.take(ids.map(lambda row: np.where(row < 0, table.shape[0], row)))
    return rows[0].map(
        lambda time, y, x, which: np.where(which == 0, time, np.where(which == 1, y, x)),
        rows[1], rows[2], stream.astype(np.int32),
    )  # fmt: skip


@operator("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    node: NodeContext, x: Tensor, ids: Tensor, cos: Tensor, sin: Tensor,
    *,
    mrope_section: Ints,
    mrope_layout: Literal[0, 1] = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Tensor:  # fmt: skip
    """Each token has a position in time, in height and in width, which share out the angles."""
    _require_no_scale(scale)
    require(ids.rank == 3 and ids.shape[0] == 3, f"{ids.info} are not three ids for each token")
    require(cos.rank == sin.rank == 2, f"{cos.info} and {sin.info} are no tables")
    angles = [
        node.once(_sectioned, table, ids, tuple(mrope_section), mrope_layout)
        for table in node.once(_first_angles, cos, sin, rotary_embedding_dim)
    ]
    return _rotated(x, _head_count(x, cos, num_heads), interleaved, *angles)
