"""Fourier transforms, and the mel filters that follow them in an audio front end."""

from __future__ import annotations

import numpy as np

from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import (
    axis_of,
    fixed_numbers,
    require,
    scalar,
    single,
    valid_shape,
)
from armpy.formats.common.fourier import transform
from armpy.formats.onnx.registration import operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.sizes import example
from armpy.tensor import DataType


@operator("DFT")
def dft_17(
    x: Tensor, length: Tensor | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis = axis_of(axis, x.rank)
    require(axis < x.rank - 1, "the last axis holds the complex parts, not the signal")
    size = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    order = [*(each for each in range(x.rank - 1) if each != axis), axis, x.rank - 1]
    signal = x.decoded().transpose(*order)
    size = size if length is None else scalar(length, guess=example(size))
    result = transform(signal, size, bool(inverse), bool(onesided))
    return result.transpose(*map(order.index, range(x.rank))).cast(x.dtype)


@operator("DFT", since=20)
def dft(
    x: Tensor,
    length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    along = -2 if axis is None else axis_of(axis, x.rank)
    return dft_17(x, length, axis=along, inverse=inverse, onesided=onesided)


@operator("STFT")
def stft(
    x: Tensor,
    step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    require(x.rank in (2, 3), f"{x.info} is not a batch of signals")
    signal = x.decoded() if x.rank == 3 else x.decoded()[..., None]
    total, hop = x.shape[1], scalar(step)
    length = total if window is None else window.size
    length = length if frame_length is None else scalar(frame_length, guess=example(length))
    require(
        hop > 0 < length <= total,
        f"frames of {example(length)}, {example(hop)} apart, do not fit {example(x.info)}",
    )
    starts = positions(x.network, (total - length) // hop + 1, lambda frame: frame * hop)
    frames = signal.take(starts[:, None] + positions(x.network, length), 1)
    if window is not None:
        require(window.shape == (length,), f"{window.info} is not a window of {length}")
        frames = frames * window[:, None]
    return transform(frames, length, onesided=bool(onesided)).cast(x.dtype)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: Tensor,
    length: Tensor,
    sample_rate: Tensor,
    lowest_hertz: Tensor,
    highest_hertz: Tensor,
    *,
    output_datatype: DataType = DataType.FLOAT32,
) -> Tensor:
    """Triangular filters, whose corners are evenly spaced in mels and then floored to bins."""
    inputs = (bands, length, sample_rate, lowest_hertz, highest_hertz)
    count, points, rate, *hertz = (fixed_numbers(single(each))[0] for each in inputs)
    bins, _ = valid_shape((points // 2 + 1, count))
    require(
        rate > 0 and all(0 <= (points + 1) * each / rate < bins for each in hertz),
        f"{hertz[0]} to {hertz[1]} Hz is not within the spectrum",
    )
    network, (first, last) = bands.network, np.log1p(np.divide(hertz, 700))
    hertz_at = 700 * np.expm1(np.linspace(first, last, count + 2, endpoint=False))
    corners = ((points + 1) * hertz_at // rate).astype(np.float32)

    def weight(at: Symbol, left: Symbol, peak: Symbol, right: Symbol) -> Symbol:
        slope = call("where", at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return call("where", at == peak, 1, call("where", (left < at) & (at < right), slope, 0))

    rows = positions(network, bins, dtype=DataType.FLOAT32)[:, None]
    return rows.map(weight, corners[:-2], corners[1:-1], corners[2:]).cast(output_datatype)
