"""Operators that early versions of ONNX had on trial, and that old models still hold.

The `onnx` package has no schemas for them, so each checks its own inputs.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.formats.common.arguments import require, require_rank
from armpy.formats.onnx.operators.movement import slice_
from armpy.formats.onnx.registration import Ints, operator
from armpy.layers import ActivationDescriptor, SliceDescriptor
from armpy.network import Tensor

#: Stands in for a domain in the table. These apply where the model's opset has no such operator.
RETIRED = "(retired)"


def _real(x: Tensor) -> Tensor:
    require(x.dtype.is_float, f"it takes floats, not {x.info}")
    return x


@operator("Affine", domain=RETIRED)
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return _real(x).apply(ActivationDescriptor("linear", alpha, beta))


@operator("Scale", domain=RETIRED)
def scale_(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return _real(x) * scale


@operator("ScaledTanh", domain=RETIRED)
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return _real(x).apply(ActivationDescriptor("tanh", alpha, beta))


@operator("ParametricSoftplus", domain=RETIRED)
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return (_real(x) * beta).apply(ActivationDescriptor("soft_relu")) * alpha


@operator("ImageScaler", domain=RETIRED)
def image_scaler(x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Tensor:
    require_rank(x, 4)
    if not bias:
        return _real(x) * scale
    require(len(bias) == x.shape[1], f"{len(bias)} biases do not fit the channels of {x.info}")
    return _real(x) * scale + np.array(bias, x.dtype.numpy)[:, None, None]


@operator("MeanVarianceNormalization", domain=RETIRED)
def mean_variance_normalization(
    x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    require_rank(x, 4)
    axes = (0, 1, 2, 3) if across_channels else (0, 2, 3)
    centred = x - _real(x).mean(axes, keep_dims=True)
    return centred / x.reduce("std", axes, keep_dims=True) if normalize_variance else centred


@operator("Crop", domain=RETIRED)
def crop(x: Tensor, *, border: Ints, scale: Ints = ()) -> Tensor:
    """`scale` is the result's height and width. Without it, the right and bottom borders apply."""
    require_rank(x, 4)
    require(len(border) == 4 and len(scale) in (0, 2), "it takes 4 borders, and 2 sizes or none")
    (left, top, right, bottom), (*leading, height, width) = border, x.shape
    size = scale or (height - top - bottom, width - left - right)
    require(min(border) >= 0, f"a border in {list(border)} is negative")
    return x.apply(SliceDescriptor((0, 0, top, left), (*leading, *size)))


@operator("DynamicSlice", domain=RETIRED)
def dynamic_slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None) -> Tensor:
    return slice_(x, starts, ends, axes)
