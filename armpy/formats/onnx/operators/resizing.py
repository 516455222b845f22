"""Resize and Upsample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from armpy.formats.common.arguments import axes_of, integers, require
from armpy.formats.onnx.registration import Ints, operator
from armpy.layers import ResizeDescriptor
from armpy.network import Tensor

_Coordinates = Literal[
    "align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
    "tf_crop_and_resize", "tf_half_pixel_for_nn",
]  # fmt: skip


@attrs.frozen
class _Stretch:
    """One axis: its new size, its scale, and the region that is kept of it."""

    count: int
    scale: float
    region: Sequence[float] = (0.0, 1.0)


def _resized(x: Tensor, stretches: dict[int, _Stretch], **fields: Any) -> Tensor:
    require(bool(stretches), f"there is no axis of {x.info} to resize")
    keeps_shape = all(each.count == x.shape[axis] for axis, each in stretches.items())
    if keeps_shape and fields["method"] == "nearest":
        return x  # as in ONNX Runtime, even if a scale is a little above 1
    size, scales, regions = zip(*map(attrs.astuple, stretches.values()), strict=True)
    fields |= {"axes": tuple(stretches), "scales": scales, "regions": regions}
    return x.apply(ResizeDescriptor(size, data_layout="nchw", **fields))


def _scaled(x: Tensor, axes: Ints, scales: Sequence[float]) -> dict[int, _Stretch]:
    require(
        len(scales) == len(axes) and all(0 < scale < math.inf for scale in scales),
        f"scales {scales} do not fit {x.info}",
    )
    return {
        axis: _Stretch(int(np.float32(scale) * x.shape[axis]), scale)
        for axis, scale in zip(axes, scales, strict=True)
    }


def _sized(x: Tensor, axes: Ints, sizes: Ints, policy: str) -> dict[int, _Stretch]:
    olds = [x.shape[axis] for axis in axes]
    require([*map(np.sign, sizes)] == [*map(np.sign, olds)], f"sizes {sizes} do not fit {x.info}")
    scales = [new / old if old else 1 for new, old in zip(sizes, olds, strict=True)]
    if policy != "stretch":
        scale = (min if policy == "not_larger" else max)(scales)
        scales = [scale] * len(axes)
        # Multiply in float32, so that a size that ends in .5 rounds as in ONNX Runtime.
        sizes = [math.floor(float(np.float32(scale) * old) + 0.5) for old in olds]
    return dict(zip(axes, map(_Stretch, sizes, scales), strict=True))


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(
    x: Tensor,
    scales_input: Tensor | None = None,
    *,
    mode: Literal["nearest", "linear"] = "nearest",
    scales: Sequence[float] = (),
) -> Tensor:
    factors = scales if scales_input is None else scales_input.value.ravel().tolist()
    return _resized(
        x, _scaled(x, range(x.rank), factors), method=mode, rounding="ceil_if_shrinking"
    )


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: _Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
) -> Tensor:
    axes = axes_of(axes or range(x.rank), x.rank)
    factors, counts = [] if scales is None else scales.value.ravel().tolist(), integers(sizes)
    require(bool(factors) != bool(counts), "it takes either scales or sizes")
    stretches = (
        _scaled(x, axes, factors) if factors else _sized(x, axes, counts, keep_aspect_ratio_policy)
    )
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and roi.size:
        require(roi.size == 2 * len(axes), f"roi {roi.info} does not fit {len(axes)} axes")
        for axis, region in zip(axes, roi.value.reshape(2, -1).T.tolist(), strict=True):
            if stretches[axis].scale != 1:  # ONNX Runtime does not crop an axis of scale 1
                stretches[axis] = attrs.evolve(stretches[axis], region=region)
    if coordinate_transformation_mode == "tf_half_pixel_for_nn":
        # This mode shifts even an axis of scale 1, which would blend the channels.
        stretches = {axis: each for axis, each in stretches.items() if each.scale != 1}
        if not stretches:
            return x
    return _resized(
        x,
        stretches,
        method=mode,
        coordinates=coordinate_transformation_mode,
        rounding=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        outside_value=extrapolation_value,
    )
