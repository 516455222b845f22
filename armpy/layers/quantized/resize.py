"""Interpolates between quantised values in fixed point, for Resize."""

from __future__ import annotations

import numpy as np

from armpy.layers.positions import Table, tabulated
from armpy.layers.quantized.scales import centred, scale_of
from armpy.network import Tensor
from armpy.tensor import Quantization

_EXTRA_PLACES, _WEIGHT_PLACES = 12, 24


def in_fine_steps(x: Tensor) -> Tensor:
    """The same real values as int32, with a scale so fine that interpolation loses little."""
    fine = x.map(lambda each: centred(each, x.info) << _EXTRA_PLACES)
    return fine.labelled(Quantization(scale_of(x.info) / 2**_EXTRA_PLACES))


def weighted_sum(taps: Tensor, weights: Table, axis: int) -> Tensor:
    """Multiply int32 values by real weights in fixed point, and sum them over `axis`.

    The last axis of `weights` lines up with `axis`.
    """
    fixed = tabulated(taps.network, lambda w: np.rint(w * 2**_WEIGHT_PLACES).cast("int64"), weights)
    terms = taps.cast("int64") * fixed.reshape(*fixed.shape, *[1] * (taps.rank - axis - 1))
    half = 2 ** (_WEIGHT_PLACES - 1)
    return terms.sum([axis]).map(lambda total: ((total + half) >> _WEIGHT_PLACES).cast("int32"))
