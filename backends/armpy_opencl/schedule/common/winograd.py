"""Decides whether Winograd's form suits a 3x3 convolution, for speed and for accuracy.

That form mixes all the pixels of a tile, so each output takes a share of the whole tile's rounding
error. The kernels notice tiles whose data would show this, and sum them directly. They cannot
notice weights that would show it, so those are looked at here.
"""

from __future__ import annotations

import threading

import attrs
import cachetools
import numpy as np

from armpy import Tensor
from armpy.optimizer.rounding_sensitivity import has_whole_filter, live_filters
from armpy.tensor import Array, Shape
from armpy_opencl.schedule.common.rounding import ceil_div

#: What it costs to transform one value, in multiply-adds.
_TRANSFORM_COST = 40
#: A filter with a greater share of zeros skips inputs on purpose.
_MOST_ZEROS = 0.25
#: A filter ignores a channel if it gives it less than this share of the channel's importance.
#: Trained filters go down to about 1/400.
_LEAST_SHARE = 2.0**-10
#: If more of the channels than this are ignored by some filter, too many tiles would be uneven.
_MOST_IGNORED = 0.25
#: Even a channel that no filter reads counts a little, because its huge values may overflow.
_LEAST_IMPORTANCE = 2.0**-30


def convolution_costs(result: Shape, channels: int, fetch_cost: float = 20) -> dict[str, float]:
    """What each algorithm that both schedules have costs, in multiply-adds.

    Fetching one weight from main memory takes as long as `fetch_cost` of them.
    """
    images, height, width, filters = result
    costs = {"direct": 9 * channels * filters * max(images * height * width, fetch_cost)}
    for size in (2, 4):
        tiles = tile_count(result, size)
        products = channels * filters * max(tiles, fetch_cost)
        transforms = _TRANSFORM_COST * tiles * (channels + filters)
        costs[f"winograd{size}"] = (size + 2) ** 2 * (products + transforms)
    return costs


def tile_count(result: Shape, size: int) -> int:
    images, height, width, _ = result
    return images * ceil_div(height, size) * ceil_div(width, size)


@attrs.frozen(eq=False)
class ChannelImportance:
    """How much each input channel can count in a convolution's results."""

    #: The channel's largest weight, as a share of the largest in the same filter.
    factors: Array
    #: Whether some filters ignore the channel while others read it.
    ignored_by_some: Array


@cachetools.cached(
    cachetools.LRUCache(1024), key=lambda weights: weights.constant.key, lock=threading.Lock()
)
def channel_importance(weights: Tensor) -> ChannelImportance | None:
    """Examine constant weights `[filter, 3, 3, channel]`. None if they do not suit Winograd's form.

    Whole numbers do not, because their direct sums are exact. Nor do masked or sparse filters,
    because the inputs that they skip must not affect the result.
    """
    values = weights.value.reshape(weights.shape[0], 9, -1)
    by_channel = np.abs(values).max(axis=1)
    if not np.isfinite(by_channel).all() or not by_channel.any() or has_whole_filter(values):
        return None
    live = live_filters(by_channel)
    by_channel = by_channel[live]
    relative = by_channel / by_channel.max(axis=1, keepdims=True)
    importance = relative.max(axis=0)
    read = importance > 0
    ignored_by_some = (relative < _LEAST_SHARE * importance).any(axis=0)
    if ignored_by_some[read].mean() > _MOST_IGNORED:
        return None

    zeros = np.count_nonzero(values == 0, axis=2)[live] - np.count_nonzero(~read)
    share_by_tap = zeros / np.count_nonzero(read)
    if share_by_tap.max() == 1 or share_by_tap.mean(axis=1).max() > _MOST_ZEROS:
        return None
    return ChannelImportance(np.maximum(importance, _LEAST_IMPORTANCE), ignored_by_some)
