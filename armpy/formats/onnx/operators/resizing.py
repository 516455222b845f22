"""Resize and Upsample, one axis at a time, by tables of sources and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal

import attrs
import numpy as np

from armpy.formats.onnx.operators.arguments import axes_of, integers, require
from armpy.formats.onnx.table import Ints, operator
from armpy.layers import GatherDescriptor
from armpy.layers.windows import channels_first, channels_last
from armpy.network import Tensor
from armpy.tensor import Array

_Transform = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@attrs.frozen
class _Stretch:
    """One axis: its old and new sizes, its scale, and the region that is kept of it."""

    size: int
    count: int
    scale: float
    region: Sequence[float] = (0.0, 1.0)

    def coordinates(self, transform: _Transform) -> Array:
        """Where each output lies in the input. In float32, as exporters' runtimes break ties."""
        at, scale = np.arange(self.count, dtype=np.float32), np.float32(self.scale)
        centres, last = (at + 0.5) / scale - 0.5, self.size - 1
        start, end = self.region
        match transform, self.count:
            case "pytorch_half_pixel" | "align_corners", 1:
                return at
            case "align_corners", _:
                return at * last / (self.count - 1)
            case "asymmetric", _:
                return at / scale
            case "tf_half_pixel_for_nn", _:
                return (at + 0.5) / scale
            case "half_pixel_symmetric", _:
                return centres + (self.size - self.count / self.scale) / 2
            case "tf_crop_and_resize", 1:
                return at + (start + end) * last / 2
            case "tf_crop_and_resize", _:
                return start * last + at * (end - start) * last / (self.count - 1)
        return centres


@attrs.frozen
class _Sampler:
    mode: str
    transform: _Transform = "asymmetric"
    rounding: str | None = None  # before opset 11: down when enlarging, up when shrinking
    cubic_a: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    outside_value: float = 0.0

    def resize(self, x: Tensor, stretches: dict[int, _Stretch]) -> Tensor:
        # Describing the result refuses an impossible size before any table is made.
        x.info.with_shape(
            stretches[i].count if i in stretches else n for i, n in enumerate(x.shape)
        )
        changed = {
            axis: each
            for axis, each in stretches.items()
            if not np.array_equal(each.coordinates(self.transform), np.arange(each.size))
        }
        # Channels-last, the transposes cancel those of the convolutions on either side.
        if changed and min(changed) > 1:
            moved = {axis - 1: each for axis, each in changed.items()}
            return channels_first(self._resize(channels_last(x), moved))
        return self._resize(x, changed)

    def _resize(self, x: Tensor, stretches: dict[int, _Stretch]) -> Tensor:
        dtype, outside = x.dtype, np.array(False)
        for axis, stretch in sorted(stretches.items(), reverse=True):
            at = stretch.coordinates(self.transform)
            x = self._sample(x, axis, at, stretch)
            if self.transform == "tf_crop_and_resize":
                outside = outside | _along((at < 0) | (at > stretch.size - 1), axis, x.rank)
        if outside.any():
            value = x.network.fill(x.info.with_shape(()), self.outside_value)
            x = x.map(lambda inner, out, fill: np.where(out, fill, inner), outside, value)
        return (x.map(np.rint) if dtype.is_integer and x.dtype.is_float else x).cast(dtype)

    def _sample(self, x: Tensor, axis: int, at: Array, stretch: _Stretch) -> Tensor:
        def gathered(sources: Array) -> Tensor:
            return x.apply(
                GatherDescriptor(axis), sources.clip(0, stretch.size - 1).astype(np.int32)
            )

        if self.mode == "nearest":
            return gathered(
                _ROUNDINGS[self.rounding or ("ceil" if stretch.scale < 1 else "floor")](at)
            )
        narrowing = min(stretch.scale, 1) if self.antialias else 1
        reach = math.ceil((2 if self.mode == "cubic" else 1) / narrowing)
        sources = np.floor(at)[:, None] + np.arange(1 - reach, reach + 1)
        weights = self._kernel(np.abs(sources - at[:, None]) * narrowing)
        if self.exclude_outside:
            weights *= (sources >= 0) & (sources < stretch.size)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals, totals, 1)
        taps = gathered(sources).cast("float64" if x.dtype == "float64" else "float32")
        return (taps * _along(weights.astype(taps.dtype.numpy), axis, taps.rank)).sum([axis + 1])

    def _kernel(self, distance: Array) -> Array:
        if self.mode != "cubic":
            return np.maximum(1 - distance, 0)
        a = self.cubic_a
        near = np.polyval([a + 2, -a - 3, 0, 1], distance)
        far = a * np.polyval([1, -5, 8, -4], distance)
        return np.select([distance <= 1, distance < 2], [near, far])


def _along(table: Array, axis: int, rank: int) -> Array:
    return table.reshape(*table.shape, *[1] * (rank - axis - table.ndim))


def _scaled(x: Tensor, axes: Ints, scales: Sequence[float]) -> dict[int, _Stretch]:
    require(
        len(scales) == len(axes) and all(0 < scale < math.inf for scale in scales),
        f"scales {scales} do not fit {x.info}",
    )
    return {
        axis: _Stretch(x.shape[axis], int(np.float32(scale) * x.shape[axis]), scale)
        for axis, scale in zip(axes, scales, strict=True)
    }


def _sized(x: Tensor, axes: Ints, sizes: Ints, policy: str) -> dict[int, _Stretch]:
    olds = [x.shape[axis] for axis in axes]
    require(
        len(sizes) == len(axes) and min(*sizes, *olds) > 0, f"sizes {sizes} do not fit {x.info}"
    )
    scales = [new / old for new, old in zip(sizes, olds, strict=True)]
    if policy != "stretch":
        scales = [(min if policy == "not_larger" else max)(scales)] * len(axes)
    return {
        axis: _Stretch(old, math.floor(old * scale + 0.5), scale)
        for axis, old, scale in zip(axes, olds, scales, strict=True)
    }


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
    return _Sampler(mode).resize(x, _scaled(x, range(x.rank), factors))


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: _Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
    ] = "round_prefer_floor",
) -> Tensor:
    axes = axes_of(integers(axes, range(x.rank)), x.rank)
    factors, counts = [] if scales is None else scales.value.ravel().tolist(), integers(sizes)
    require(bool(factors) != bool(counts), "it takes either scales or sizes")
    stretches = (
        _scaled(x, axes, factors) if factors else _sized(x, axes, counts, keep_aspect_ratio_policy)
    )
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and roi.size:
        require(roi.size == 2 * len(axes), f"roi {roi.info} does not fit {len(axes)} axes")
        for axis, region in zip(axes, roi.value.reshape(2, -1).T.tolist(), strict=True):
            stretches[axis] = attrs.evolve(stretches[axis], region=region)
    sampler = _Sampler(
        mode,
        coordinate_transformation_mode,
        nearest_mode,
        cubic_coeff_a,
        bool(antialias),
        bool(exclude_outside),
        extrapolation_value,
    )
    return sampler.resize(x, stretches)
