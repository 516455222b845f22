"""The Attention layer."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.positions import positions
from armpy.layers.transformer.head_layout import HeadLayout, heads_first, heads_first_shape
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.sizes import same
from armpy.tensor import MAX_ELEMENTS, DataType, TensorInfo

T = TypeVar("T")

#: Kernels take the scale, the soft cap and its inverse as float32.
_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_RANGES = {
    "window": (1, MAX_ELEMENTS),
    "lookahead": (0, MAX_ELEMENTS),
    "first_position": (-MAX_ELEMENTS // 2, MAX_ELEMENTS // 2),
    "key_count": (0, MAX_ELEMENTS),
}


class UndefinedRows(enum.StrEnum):
    """What Attention gives for a query whose softmax is undefined.

    Attributes:
        ZERO_IF_HIDDEN: Zeros if it sees no key or its scores are all -inf. A score of NaN or +inf
            gives NaN.
        ZERO: Zeros in all these cases, as PyTorch's exported attention gives.
        NAN: NaN in all these cases, as a Softmax layer gives.
    """

    ZERO_IF_HIDDEN = "zero_if_hidden"
    ZERO = "zero"
    NAN = "nan"


class AttentionInputs(NamedTuple, Generic[T]):
    """The layer's inputs by name: tensors, infos or arrays."""

    query: T
    keys: T
    values: T
    mask: T | None
    bias: T | None
    key_lengths: T | None
    sinks: T | None


class AttentionSizes(NamedTuple):
    """The layer's sizes, whatever its layouts. `key_count` of the `capacity` keys count."""

    batch: int
    heads: int
    key_heads: int
    queries: int
    key_count: int
    capacity: int
    key_size: int
    value_size: int

    @property
    def group(self) -> int:
        """How many consecutive heads of the query share one head of keys and values."""
        return self.heads // self.key_heads

    @property
    def is_square(self) -> bool:
        """Whether every request has as many queries as keys, as in an encoder."""
        return same(self.queries, self.key_count)


@attrs.frozen(kw_only=True)
class AttentionDescriptor(RealValuedDescriptor):
    """Gives each query a mean of the values, weighted by how well it matches their keys.

    The output is `softmax(capped(scale * query @ keys.T) + mask + bias) @ values`, over the keys
    that the query sees. By default a query that sees no key gives zeros. These are the inputs, with
    heads first. The last four are there only if a field says so.

    | Input | Shape | Meaning |
    |---|---|---|
    | `query` | (batch, heads, queries, key size) | The output is alike, with the value size |
    | `keys` | (batch, key heads, keys, key size) | Consecutive heads of the query share each |
    | `values` | (batch, key heads, keys, value size) | |
    | `mask` | Broadcasts to (batch, heads, queries, key count) | A float, or False to hide a key |
    | `bias` | The same | Floats, added after the mask |
    | `key_lengths` | (batch,), int32 | Each sequence's number of keys, cut to 0 ... key count |
    | `sinks` | (heads,) | One more score in each softmax, whose value is 0 |

    Keys and values past a sequence's length are never used, so they may hold anything, NaN too. A
    value that is hidden in another way may be multiplied by 0, so it should be finite. Beside a
    float32 query, the keys and values may be 16-bit floats.

    Key `j` is at position `j`. The queries are at consecutive positions, and by default the last
    is at the position of its sequence's last key. Only `causal`, `window` and `lookahead` use them.

    Attributes:
        scale: The factor of the products. None means 1 / sqrt(key size).
        soft_cap: If given, a score `s` becomes `soft_cap * tanh(s / soft_cap)`.
        causal: A query sees no key after its own position.
        window: If given, a query at `p` sees no key before `p - window + 1`.
        lookahead: If given, a query at `p` sees no key after `p + lookahead`.
        first_position: If given, the first query's position in every sequence.
        padded_queries: The first query is never before position 0. So if a sequence has fewer keys
            than queries, its last queries are padding, and not its first.
        key_count: If given, only so many of the keys and values count. The rest is unused room.
        hidden_score: The score that a Boolean mask's False stands for. If it is finite, a query
            whose keys are all masked gives the mean of their values.
        undefined_rows: What a query gives whose softmax is undefined.
        has_mask: There is a `mask`.
        has_bias: There is a `bias`.
        has_key_lengths: There are `key_lengths`. Otherwise each is the key count.
        has_sinks: There are `sinks`.
        query_layout: The order of the query's axes.
        key_layout: That of the keys and the values.
        output_layout: That of the output.

    Raises:
        InvalidLayerError: If a field is out of range, the inputs' shapes or types do not fit each
            other, or the key heads do not divide the heads.

    Examples:
        >>> zeros, values = np.zeros((1, 1, 3, 1), np.float32), np.float32([[[[2], [4], [9]]]])
        >>> layer = armpy.layers.AttentionDescriptor(causal=True, window=2)
        >>> armpy.run_layer(layer, zeros, zeros, values, backend="CpuRef").ravel().tolist()
        [2.0, 3.0, 6.5]
    """

    input_counts = (3, 7)

    scale: float | None = None
    soft_cap: float | None = None
    causal: bool = False
    window: int | None = None
    lookahead: int | None = None
    first_position: int | None = None
    padded_queries: bool = False
    key_count: int | None = None
    hidden_score: float = -math.inf
    undefined_rows: UndefinedRows | str = UndefinedRows.ZERO_IF_HIDDEN
    has_mask: bool = False
    has_bias: bool = False
    has_key_lengths: bool = False
    has_sinks: bool = False
    query_layout: HeadLayout | str = HeadLayout.HEADS_FIRST
    key_layout: HeadLayout | str = HeadLayout.HEADS_FIRST
    output_layout: HeadLayout | str = HeadLayout.HEADS_FIRST

    def validate(self) -> None:
        if self.scale is not None and not abs(self.scale) <= _LARGEST:
            raise self.error(f"the scale must be finite in float32, not {self.scale}")
        if self.soft_cap is not None and not _SMALLEST <= self.soft_cap <= _LARGEST:
            raise self.error(f"the soft cap must be a positive normal float32, not {self.soft_cap}")
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise self.error(f"{name} must be from {least} to {most}, not {value}")

    def named(self, inputs: Sequence[T]) -> AttentionInputs[T]:
        """The inputs by name, with None for those that the layer does not have."""
        present = (self.has_mask, self.has_bias, self.has_key_lengths, self.has_sinks)
        if len(inputs) != 3 + sum(present):
            raise self.error(f"its fields ask for {3 + sum(present)} inputs, not {len(inputs)}")
        query, keys, values, *rest = inputs
        optional = (rest.pop(0) if each else None for each in present)
        return AttentionInputs(query, keys, values, *optional)

    def sizes(self, inputs: Infos) -> AttentionSizes:
        """The sizes that these inputs give the layer."""
        batch, heads, queries, key_size = heads_first_shape(inputs[0].shape, self.query_layout)
        _, key_heads, capacity, value_size = heads_first_shape(inputs[2].shape, self.key_layout)
        count = capacity if self.key_count is None else self.key_count
        return AttentionSizes(
            batch, heads, key_heads, queries, count, capacity, key_size, value_size
        )

    def score_scale(self, key_size: int) -> float:
        """`scale`, with its default filled in."""
        return default_scale(key_size) if self.scale is None else self.scale

    @property
    def keys_ahead(self) -> int | None:
        """How many keys after its own position a query sees. None is no limit."""
        return 0 if self.causal else self.lookahead

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        query, keys, values, mask, bias, key_lengths, sinks = self.named(inputs)
        if query.dtype is DataType.FLOAT32 and keys.dtype.is_half:
            self.require_real(keys, values)
        else:
            self.require_real(query, keys, values)
        if not query.rank == keys.rank == values.rank == 4:
            raise self.error(f"{query}, {keys} and {values} must have rank 4")
        n = self.sizes(inputs)
        wanted = (n.batch, n.key_heads, n.capacity, n.key_size)
        if heads_first_shape(keys.shape, self.key_layout) != wanted or values.shape[0] != n.batch:
            raise self.error(f"query {query}, keys {keys} and values {values} do not fit")
        if n.key_heads < 1 or n.heads % n.key_heads:
            raise self.error(f"{n.heads} heads cannot share {n.key_heads} heads of keys")
        if n.key_count > n.capacity:
            raise self.error(f"the key count {n.key_count} exceeds the {n.capacity} keys")
        scores = (n.batch, n.heads, n.queries, n.key_count)
        for name, each in (("mask", mask), ("bias", bias)):
            if each is None:
                continue
            if name == "bias" or each.dtype is not DataType.BOOLEAN:
                self.require_real(each)
            if self.broadcast(scores, each.shape) != scores:
                raise self.error(f"the {name} {each} must broadcast to {scores}")
        if key_lengths is not None and (
            key_lengths.shape != (n.batch,)
            or key_lengths.dtype is not DataType.INT32
            or key_lengths.quantization
        ):
            raise self.error(f"the key lengths must be {n.batch} int32 values, not {key_lengths}")
        if sinks is not None:
            self.require_real(sinks)
            if sinks.shape != (n.heads,):
                raise self.error(f"it takes a sink for each of {n.heads} heads, not {sinks}")
        shape = (n.batch, n.heads, n.queries, n.value_size)
        return [query.with_shape(heads_first_shape(shape, self.output_layout))]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """In the basic form, an additive mask, the bias and the sinks have the query's type."""
        query, _, _, mask, bias, _, sinks = self.named(inputs)
        types = {each.dtype for each in (mask, bias, sinks) if each is not None}
        return types <= {query.dtype, DataType.BOOLEAN} and super().is_basic(inputs, outputs)

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """A cache's unused room is cut off first, so that it is neither converted nor read."""
        if self.key_count is None:
            return super().expand(inputs, outputs)
        query, keys, values, *optional = inputs
        heads = [slice(None)] * (self.key_layout == HeadLayout.HEADS_FIRST)
        keys, values = (each[:, *heads, : self.key_count] for each in (keys, values))
        layer = attrs.evolve(self, key_count=None)
        return [query.apply(layer, keys, values, *optional, output=outputs[0])]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        query, keys, values, mask, bias, key_lengths, sinks = self.named(inputs)
        network, n = query.network, self.sizes([each.info for each in inputs])
        if 0 in (n.key_count, outputs[0].size):
            is_nan = self.undefined_rows == UndefinedRows.NAN and sinks is None
            return [network.fill(outputs[0], np.nan if is_nan else 0)]
        keys, values = (heads_first(each, self.key_layout) for each in (keys, values))

        # The heads of a group are the rows of one product, so that no key is repeated.
        rows = (n.batch, n.key_heads, n.group * n.queries)
        query = heads_first(query, self.query_layout).reshape(*rows, n.key_size)
        products = query.apply(BatchMatMulDescriptor(transpose_y=True), keys)
        scores = products.reshape(n.batch, n.heads, n.queries, n.key_count)
        scores = scores * self.score_scale(n.key_size)
        if (cap := self.soft_cap) is not None:
            scores = scores.map(lambda score: np.tanh(score / cap) * cap)
        if mask is not None and mask.dtype is DataType.BOOLEAN:
            scores = _where(mask, scores, self.hidden_score)
        elif mask is not None:
            scores = scores + mask.cast(scores.dtype)
        if bias is not None:
            scores = scores + bias.cast(scores.dtype)

        key_positions = positions(network, n.key_count)
        if key_lengths is None:
            lengths = positions(network, 1, lambda zero: zero + n.key_count)
        else:
            lengths = key_lengths.map(lambda each: call("min", call("max", each, 0), n.key_count))
            lengths = lengths.along(0, 4)
            scores = _where(key_positions < lengths, scores, -np.inf)
            values = _where(key_positions[:, None] < lengths, values, 0)
        if self.window is not None or self.keys_ahead is not None:
            seen = lengths.map(
                lambda length, query, key: self._sees(length, query, key, n.queries),
                positions(network, n.queries)[:, None],
                key_positions,
            )
            scores = _where(seen, scores, -np.inf)

        weights = _softmax(scores, sinks, self.undefined_rows).reshape(*rows, n.key_count)
        result = (weights @ values).reshape(n.batch, n.heads, n.queries, n.value_size)
        return [heads_first(result, self.output_layout)]

    def _sees(self, length: Symbol, query: Symbol, key: Symbol, queries: int) -> Symbol:
        """Whether a key is near enough to a query's position."""
        length, query, key = (each.cast(DataType.INT64) for each in (length, query, key))
        first: Any = length - queries if self.first_position is None else self.first_position
        position = query + first
        if self.padded_queries:
            position = call("max", position, query)
        limits = []
        if self.window is not None:
            limits.append(position - key < self.window)
        if self.keys_ahead is not None:
            limits.append(key - position <= self.keys_ahead)
        return functools.reduce(operator.and_, limits)


def default_scale(key_size: int) -> float:
    """1 / sqrt(key size). Any finite number would do for empty keys, whose products are 0."""
    return max(int(key_size), 1) ** -0.5


def attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    *,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    key_lengths: Tensor | None = None,
    sinks: Tensor | None = None,
    **fields: Any,
) -> Tensor:
    """Add an Attention layer that has whichever optional inputs are given, and these fields."""
    layer = AttentionDescriptor(
        has_mask=mask is not None,
        has_bias=bias is not None,
        has_key_lengths=key_lengths is not None,
        has_sinks=sinks is not None,
        **fields,
    )
    optional = [each for each in (mask, bias, key_lengths, sinks) if each is not None]
    return query.apply(layer, keys, values, *optional)


def _where(condition: Tensor, x: Tensor, otherwise: float) -> Tensor:
    return x.map(lambda value, keep: call("where", keep, value, otherwise), condition)


def _softmax(scores: Tensor, sinks: Tensor | None, undefined: UndefinedRows | str) -> Tensor:
    """The softmax along the last axis, which shares with a sink for each head."""
    top = scores.max(-1, keep_dims=True)
    if sinks is not None:
        sinks = sinks.cast(scores.dtype).along(1, 4)
        top = top.map(lambda value, sink: call("max", value, sink), sinks)
    top = top.map(lambda value: call("where", value == -np.inf, 0, value))
    powers = scores.map(lambda score, shift: np.exp(score - shift), top)
    total = powers.sum(-1, keep_dims=True)
    if sinks is not None:
        total = total.map(lambda rest, sink, shift: rest + np.exp(sink - shift), sinks, top)
    if undefined == UndefinedRows.NAN:
        return powers / total
    defined = total > 0 if undefined == UndefinedRows.ZERO else total != 0
    return _where(defined, powers / total, 0)
