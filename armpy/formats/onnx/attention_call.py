"""An Attention layer together with its score matrix, which some operators give as an output."""

from __future__ import annotations

from typing import Any

import numpy as np

from armpy.formats.common.shapes import broadcast
from armpy.layers.positions import positions
from armpy.layers.transformer.attention import attend, default_scale
from armpy.layers.transformer.head_layout import HeadLayout, heads_first
from armpy.network import Tensor
from armpy.tensor import DataType


class AttentionCall:
    """Holds the arguments of `attend`, and adds the layers of whichever stage is asked for.

    The layer never stores its scores, so each stage but the result is computed apart from it, in
    the shape (batch, heads, queries, keys).
    """

    def __init__(self, query: Tensor, keys: Tensor, values: Tensor, **arguments: Any) -> None:
        self._inputs, self._arguments = (query, keys, values), arguments

    def result(self) -> Tensor:
        return attend(*self._inputs, **self._arguments)

    def products(self) -> Tensor:
        """The scaled products of the queries and the keys."""
        query, keys = self._heads()
        batch, heads, length, size = query.shape
        rows = query.reshape(batch, keys.shape[1], heads // keys.shape[1] * length, size)
        products = (rows @ keys.transpose(0, 1, 3, 2)).reshape(batch, heads, length, keys.shape[2])
        scale = self._arguments.get("scale")
        return products * (default_scale(size) if scale is None else scale)

    def capped_products(self) -> Tensor:
        if (cap := self._arguments.get("soft_cap")) is None:
            return self.products()
        return self.products().map(lambda score: np.tanh(score / cap) * cap)

    def scores(self, hidden: float = -np.inf) -> Tensor:
        """What the softmax takes, with this value for a hidden key."""
        scores, mask = self.capped_products(), self._arguments.get("mask")
        if mask is not None and mask.dtype is not DataType.BOOLEAN:
            scores, mask = scores + mask.cast(scores.dtype), None
        # Among equal scores, exactly the keys that a query sees get a share.
        zeros = [x.network.fill(x.info, 0) for x in self._heads()]
        shares = self._softmax(*zeros, mask=mask, sinks=None)
        return scores.map(lambda score, share: np.where(share > 0, score, hidden), shares)

    def weights(self) -> Tensor:
        """What the softmax gives."""
        return self._softmax(*self._heads())

    def _heads(self) -> tuple[Tensor, Tensor]:
        query, keys = (
            heads_first(x.decoded(), self._arguments.get(layout, HeadLayout.HEADS_FIRST))
            for x, layout in zip(self._inputs, ("query_layout", "key_layout"), strict=False)
        )
        return query, keys[:, :, : self._arguments.get("key_count")]

    def _softmax(self, query: Tensor, keys: Tensor, **changes: Any) -> Tensor:
        """Attention to the rows of an identity matrix gives the weights themselves."""
        places = positions(keys.network, keys.shape[2])
        identity = (places[:, None] == places).cast(keys.dtype)
        values = broadcast(identity, (*keys.shape[:3], keys.shape[2]))
        rules = {name: x for name, x in self._arguments.items() if not name.endswith("_layout")}
        return attend(query, keys, values, **rules | changes)
