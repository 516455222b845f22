"""The LinearAttention layer, whose memory is a matrix of fixed size and not a growing cache."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.movement.broadcast import BroadcastDescriptor
from armpy.layers.movement.concat import StackDescriptor
from armpy.layers.recurrent.recurrence import MOST_UNROLLED_STEPS
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class LinearAttentionDescriptor(RealValuedDescriptor):
    """Writes each token's value into a state under its key, and reads the state with its query.

    | Input | Shape |
    |---|---|
    | `query` | (batch, tokens, query heads, key size) |
    | `keys` | (batch, tokens, key heads, key size) |
    | `values` | (batch, tokens, heads, value size) |
    | `state` | (batch, heads, key size, value size) |
    | `decay` | (batch, tokens, heads, key size or 1) |
    | `rates`, which are optional | (batch, tokens, heads) |

    Each head does this for one token after another. With rates, it is the gated delta rule.

        state = decay[:, None] * state
        value = rate * (value - key @ state)    # only with rates
        state = state + outer(key, value)
        result = scale * query @ state

    Consecutive heads share a head of keys. They may share a head of queries too, or else
    consecutive queries share a head. The outputs are the results, of shape
    (batch, tokens, the larger of query heads and heads, value size), and the last state.

    A backend that declines this layer gets a copy of the step for each token, up to 10,000 of them.

    Attributes:
        scale: The factor of the results.

    Raises:
        InvalidLayerError: If the inputs' shapes or types do not fit each other.

    Examples:
        >>> ones, values = np.ones((1, 3, 1, 1), np.float32), np.float32([[[[8]], [[0]], [[1]]]])
        >>> layer, state = armpy.layers.LinearAttentionDescriptor(), np.float32([[[[0]]]])
        >>> results, _ = armpy.run_layer(layer, ones, ones, values, state, ones / 2)
        >>> results.ravel().tolist()
        [8.0, 4.0, 3.0]
    """

    input_counts = (5, 6)

    scale: float = 1.0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        query, keys, values, state, decay, *rates = inputs
        self.require_real(*inputs)
        if any(each.rank != 4 for each in inputs[:5]):
            raise self.error("all its inputs but the rates must have rank 4")
        batch, tokens, query_heads, key_size = query.shape
        key_heads, (heads, value_size) = keys.shape[2], values.shape[2:]
        shapes = [
            (keys, (batch, tokens, key_heads, key_size)),
            (values, (batch, tokens, heads, value_size)),
            (state, (batch, heads, key_size, value_size)),
            (decay, (batch, tokens, heads, 1 if decay.shape[3] == 1 else key_size)),
            *((each, (batch, tokens, heads)) for each in rates),
        ]
        for info, shape in shapes:
            if info.shape != shape:
                raise self.error(f"{info} does not fit the query {query} and the values {values}")
        few, many = sorted((query_heads, heads))
        if not (few and key_heads) or many % few or heads % key_heads:
            raise self.error(
                f"{heads} heads cannot go with {query_heads} of queries and {key_heads} of keys"
            )
        return [query.with_shape((batch, tokens, many, value_size)), state.with_shape(state.shape)]

    def is_basic(self, inputs: Infos, outputs: Infos) -> bool:
        """In the basic form, no input is empty."""
        return all(each.size for each in inputs) and super().is_basic(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        query, keys, values, state, decay, *rates = inputs
        _, tokens, result_heads, _ = outputs[0].shape
        if tokens > MOST_UNROLLED_STEPS:
            return None
        if not (outputs[0].size and state.size):
            return [state.network.fill(outputs[0], 0), state]
        heads = values.shape[2]
        query, keys = _repeated(query, result_heads), _repeated(keys, heads)
        query = query.reshape(*values.shape[:3], result_heads // heads, query.shape[3])
        results = []
        for token in range(tokens):
            key, value = keys[:, token, :, None], values[:, token, :, None]
            state = state * decay[:, token, :, :, None]
            if rates:
                value = (value - key @ state) * rates[0][:, token, :, None, None]
            state = state + key.transpose(0, 1, 3, 2) * value
            results.append(query[:, token] @ state * self.scale)
        return [
            results[0].apply(StackDescriptor(1), *results[1:]).reshape(*outputs[0].shape),
            state,
        ]


def _repeated(x: Tensor, heads: int) -> Tensor:
    """So many heads, of which consecutive ones are copies of one of `x`."""
    batch, tokens, own, size = x.shape
    copies = x[:, :, :, None].apply(BroadcastDescriptor((batch, tokens, own, heads // own, size)))
    return copies.reshape(batch, tokens, heads, size)
