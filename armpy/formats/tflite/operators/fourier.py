"""The Fourier transform, and the operators that take its complex result apart."""

from __future__ import annotations

import numpy as np

from armpy.expressions import Symbol, call
from armpy.expressions.storage_types import complex_from, complex_parts
from armpy.formats.common.arguments import integers, require
from armpy.formats.common.fourier import transform
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor
from armpy.sizes import same
from armpy.tensor import DataType


@operator("RFFT2D")
def rfft_2d(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    require(x.rank >= 2 and x.dtype is DataType.FLOAT32, f"{x.info} is no float32 matrix")
    height, width = integers(lengths, "the lengths", 2, guess=x.shape[-2:])
    spectrum = transform(x[..., None], width, onesided=True)
    # Converters write the transform of one axis as that of a matrix with one row.
    if not same((height, x.shape[-2]), (1, 1)):
        order = (*range(x.rank - 2), x.rank - 1, x.rank - 2, x.rank)
        spectrum = transform(spectrum.transpose(*order), height).transpose(*order)
    return spectrum[..., 0].map(complex_from, spectrum[..., 1])


def _complex(x: Tensor) -> Tensor:
    require(x.dtype is DataType.COMPLEX64, f"{x.info} is not complex")
    return x


@operator("REAL")
def real(node: Node, x: Tensor) -> Tensor:
    return _complex(x).map(lambda value: complex_parts(value)[0])


@operator("IMAG")
def imaginary(node: Node, x: Tensor) -> Tensor:
    return _complex(x).map(lambda value: complex_parts(value)[1])


@operator("COMPLEX_ABS")
def magnitude(node: Node, x: Tensor) -> Tensor:
    return _complex(x).map(lambda value: _hypotenuse(*complex_parts(value)))


def _hypotenuse(a: Symbol, b: Symbol) -> Symbol:
    """The parts are first scaled by a power of two, so that their squares stay in range."""
    size = call("max", abs(a), abs(b))
    down, up, one = map(np.float32, (2.0**-70, 2.0**90, 1))
    scale = call("where", size > 2.0**60, down, call("where", size < 2.0**-60, up, one))
    return call("sqrt", (a * scale) ** 2 + (b * scale) ** 2) / scale


def complex_product(x: Symbol, y: Symbol) -> Symbol:
    (a, b), (c, d) = complex_parts(x), complex_parts(y)
    return complex_from(a * c - b * d, a * d + b * c)
