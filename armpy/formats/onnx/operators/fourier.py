"""Fourier transforms, as products with a matrix of sines and cosines."""

from __future__ import annotations

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import axis_of, require, scalar
from armpy.formats.onnx.registration import operator
from armpy.network import Tensor

#: The matrix grows with the square of the length.
_MAX_LENGTH = 8192


def _basis(samples: int, parts: int, length: int, inverse: int, onesided: int) -> np.ndarray:
    """The transform, indexed by input position and part, then output position and part."""
    if length > _MAX_LENGTH:
        raise UnsupportedError(f"a transform of {length} points is longer than {_MAX_LENGTH}")
    given = np.arange(samples)[:, None]
    wanted = np.arange(length // 2 + 1 if onesided and not inverse else length)
    turns = given * wanted % length
    angles = np.arange(length) * (2 * np.pi / length) * (1 if inverse else -1)
    cos, sin = np.cos(angles)[turns], np.sin(angles)[turns]
    basis = np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)][:parts], 1)
    if inverse and onesided:  # a bin with an omitted mirror image counts twice
        basis = basis[..., :1] * np.where(2 * given % length, 2, 1)[..., None, None]
    return basis / length if inverse else basis


def _transform(x: Tensor, length: int, inverse: int, onesided: int) -> Tensor:
    """Transform along the last axis but one. The last holds the real and any imaginary part."""
    require(length > 0, f"the transform's length is {length}")
    *batch, samples, parts = x.shape
    require(parts in (1, 2), f"the last axis of {x.info} is neither real nor complex")
    samples = min(samples, length // 2 + 1 if inverse and onesided else length)
    basis = _basis(samples, parts, length, inverse, onesided).astype(x.dtype.numpy)
    rows = x[..., :samples, :].reshape(int(np.prod(batch)), samples * parts)
    product = rows @ basis.reshape(samples * parts, basis.shape[2] * basis.shape[3])
    return product.reshape(*batch, *basis.shape[2:])


@operator("DFT")
def dft_17(
    x: Tensor, length: Tensor | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis = axis_of(axis, x.rank)
    require(axis < x.rank - 1, "the last axis holds the complex parts, not the signal")
    size = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    order = [*(each for each in range(x.rank - 1) if each != axis), axis, x.rank - 1]
    signal = x.decoded().transpose(*order)
    result = _transform(signal, size if length is None else scalar(length), inverse, onesided)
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
    along = -2 if axis is None else scalar(axis)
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
    length = length if frame_length is None else scalar(frame_length)
    require(hop > 0 < length <= total, f"frames of {length}, {hop} apart, do not fit {x.info}")
    positions = np.add.outer(np.arange(0, total - length + 1, hop), np.arange(length))
    frames = signal.apply(layers.GatherDescriptor(1), positions.astype(np.int32))
    if window is not None:
        require(window.shape == (length,), f"{window.info} is not a window of {length}")
        frames = frames * window[:, None]
    return _transform(frames, length, 0, onesided).cast(x.dtype)
