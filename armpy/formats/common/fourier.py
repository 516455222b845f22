"""The discrete Fourier transform, as a product with a matrix of sines and cosines."""

from __future__ import annotations

import math

import numpy as np

from armpy import layers
from armpy.errors import UnsupportedError
from armpy.expressions import Symbol, call
from armpy.formats.common.arguments import require
from armpy.layers.positions import positions
from armpy.network import Network, Tensor
from armpy.sizes import example, holds_sizes, same, smallest
from armpy.tensor import Array, DataType

#: The matrix grows with the square of the length.
_MAX_LENGTH = 8192
#: The phase of a real signal's first bin, at lengths that are no power of two. ONNX Runtime's is
#: about -5e-7 there. Exported `atan2` goes by that sign, and with an exact 0 it would give -pi for
#: a negative sum where the model was trained on pi. This is far too small to change anything else.
_TILT = -(2.0**-60)


def transform(x: Tensor, length: int, inverse: bool = False, onesided: bool = False) -> Tensor:
    """Transform along the last axis but one. The last holds the real and any imaginary part.

    The signal is cut or padded to `length`. A `onesided` spectrum leaves out its mirror image, and
    its inverse is real.
    """
    require(length > 0, f"the transform's length is {example(length)}")
    if length > _MAX_LENGTH:
        raise UnsupportedError(
            f"a transform of {example(length)} points is longer than {_MAX_LENGTH}"
        )
    *batch, given, parts = x.shape
    require(parts in (1, 2), f"the last axis of {x.info} is neither real nor complex")
    half, parts = length // 2 + 1, int(parts)
    needed, bins = (half, length) if inverse else (length, half)
    needed, bins = (needed, bins) if onesided else (length, length)
    samples = smallest(given, needed)
    x = x[..., :samples, :]
    if holds_sizes(samples) and not holds_sizes(length):  # padding keeps the matrix a constant
        padding = [*[(0, 0)] * len(batch), (0, needed - samples), (0, 0)]
        x, samples = x.apply(layers.PadDescriptor(tuple(padding))), needed
    shape = (samples, parts, bins, 1 if inverse and onesided else 2)
    if holds_sizes(length):
        matrix = _computed_matrix(x.network, shape, length, inverse, x.dtype)
    else:
        matrix = x.network.add_constant(_matrix(shape, length, inverse).astype(x.dtype.numpy))
    rows = x.reshape(math.prod(batch), samples * parts)
    product = rows @ matrix.reshape(samples * parts, bins * shape[3])
    return product.reshape(*batch, *shape[2:])


def _matrix(shape: tuple[int, ...], length: int, inverse: bool) -> Array:
    """The transform, indexed by input position and part, then output position and part."""
    samples, parts, bins, output_parts = shape
    given = np.arange(samples)[:, None]
    turns = given * np.arange(bins) % length
    angles = np.arange(length) * (2 * np.pi / length) * (1 if inverse else -1)
    cos, sin = np.cos(angles)[turns], np.sin(angles)[turns]
    sin[2 * turns % length == 0] = 0
    if parts == 1 and not inverse and int(length).bit_count() > 1:
        sin[:, 0] = _TILT
    matrix = np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)][:parts], 1)
    if output_parts == 1:  # a bin with an omitted mirror image counts twice
        matrix = matrix[..., :1] * np.where(2 * given % length, 2, 1)[..., None, None]
    return matrix / length if inverse else matrix


def _computed_matrix(
    network: Network, shape: tuple[int, ...], length: int, inverse: bool, dtype: DataType
) -> Tensor:
    """Like `_matrix`, as layers, for a length that is free."""
    given, part, wanted, output_part = (
        positions(network, size).along(axis, 4) for axis, size in enumerate(shape)
    )
    # Every entry is the cosine of a multiple of a quarter step: a sine is a quarter turn behind.
    quarters = 4 * length

    def cosine(at: Symbol) -> Symbol:
        """Written as the sine of a small angle, so that the zeros are exact."""
        return call("sin", (abs(at - 2 * length) - length).cast(dtype) / length * (np.pi / 2))

    cosines = positions(network, quarters, cosine, dtype)
    direction = 4 if inverse else -4
    angles = given.map(
        lambda j, p, k, q: (j * k * direction + (p - q) * length) % quarters,
        part,
        wanted,
        output_part,
    )
    matrix = cosines.take(angles)
    if same(shape[3], 1):
        matrix = matrix.map(lambda x, j: np.where(2 * j % length != 0, 2 * x, x), given)
    return matrix / length if inverse else matrix
