"""Decides whether a convolution's weights suit Winograd's form.

That form mixes all the pixels of a tile, so each output takes a share of the whole tile's rounding
error. The kernels notice tiles whose data would show this, and sum them directly. They cannot
notice weights that would show it, so those are looked at here.
"""

from __future__ import annotations

import threading

import cachetools
import numpy as np

from armpy import Tensor
from armpy.optimizer.rounding_sensitivity import has_whole_filter, live_filters
from armpy.tensor import Array

#: A filter with a greater share of zeros skips inputs on purpose.
_MOST_ZEROS = 0.25
#: Keeps a channel's huge values in sight even if no filter reads it, since they may overflow.
_LEAST_IMPORTANCE = 2.0**-30


@cachetools.cached(
    cachetools.LRUCache(1024), key=lambda weights: weights.constant.key, lock=threading.Lock()
)
def channel_importance(weights: Tensor) -> Array | None:
    """How much each input channel can count in a filter, up to 1; None if the weights do not suit.

    The weights are constant `[filter, 3, 3, channel]`. Whole numbers do not suit, because their
    direct sums are exact. Nor do masked or sparse filters, which must not feel what they skip.
    """
    values = weights.value.reshape(weights.shape[0], 9, -1)
    by_channel = np.abs(values).max(axis=1)
    if not np.isfinite(by_channel).all() or not by_channel.any() or has_whole_filter(values):
        return None
    live = live_filters(by_channel)
    by_channel = by_channel[live]
    importance = (by_channel / by_channel.max(axis=1, keepdims=True)).max(axis=0)

    read = importance > 0
    zeros = np.count_nonzero(values == 0, axis=2)[live] - np.count_nonzero(~read)
    share_by_tap = zeros / np.count_nonzero(read)
    if share_by_tap.max() == 1 or share_by_tap.mean(axis=1).max() > _MOST_ZEROS:
        return None
    return np.maximum(importance, _LEAST_IMPORTANCE)
