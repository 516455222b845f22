"""Resize, which works one axis at a time from tables of sources and weights."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import DataLayout, between_transposes
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.image.resample import ResampleDescriptor
from armpy.layers.quantized.fixed_point import requantized
from armpy.layers.quantized.resize import in_fine_steps, weighted_sum
from armpy.layers.quantized.scales import is_narrow, scale_ratio
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.network.primitives.arithmetic import Arithmetic
from armpy.network.primitives.gather import GatherDescriptor
from armpy.tensor import Array, DataType, Shape, TensorInfo

#: ONNX Runtime takes a position this near to a half for a tie, since its division is inexact.
_TIE_TOLERANCE = 1e-6


class ResizeMethod(enum.StrEnum):
    NEAREST = "nearest"
    LINEAR = "linear"
    CUBIC = "cubic"


class ResizeCoordinates(enum.StrEnum):
    """Where an output lies in the input, under ONNX's names."""

    ASYMMETRIC = "asymmetric"
    ALIGN_CORNERS = "align_corners"
    HALF_PIXEL = "half_pixel"
    HALF_PIXEL_SYMMETRIC = "half_pixel_symmetric"
    PYTORCH_HALF_PIXEL = "pytorch_half_pixel"
    TF_HALF_PIXEL_FOR_NN = "tf_half_pixel_for_nn"
    TF_CROP_AND_RESIZE = "tf_crop_and_resize"


class NearestRounding(enum.StrEnum):
    FLOOR = "floor"
    CEIL = "ceil"
    ROUND_PREFER_FLOOR = "round_prefer_floor"
    ROUND_PREFER_CEIL = "round_prefer_ceil"
    CEIL_IF_SHRINKING = "ceil_if_shrinking"  # and down otherwise


@attrs.frozen
class ResizeDescriptor(RealValuedDescriptor):
    """Gives `axes`, by default an image's spatial ones, the sizes `size`.

    `scales` replace the ratios of new to old sizes. Under `tf_crop_and_resize`, `regions` hold
    each axis's start and end, as fractions, and outputs beyond the input are `outside_value`.
    Elsewhere the edges repeat, unless `exclude_outside`. Plain integers round to nearest even.
    """

    size: tuple[int, ...]
    method: ResizeMethod | str = ResizeMethod.NEAREST
    coordinates: ResizeCoordinates | str = ResizeCoordinates.ASYMMETRIC
    rounding: NearestRounding | str = NearestRounding.FLOOR
    data_layout: DataLayout | str = DataLayout.NHWC
    axes: tuple[int, ...] | None = None
    scales: tuple[float, ...] | None = None
    regions: tuple[tuple[float, float], ...] | None = None
    cubic_coefficient: float = -0.75
    antialias: bool = False
    exclude_outside: bool = False
    outside_value: float = 0.0

    def validate(self) -> None:
        if min(self.size, default=0) < 0:
            raise self.error(f"size {self.size} is negative")
        lists = (self.axes, self.scales, self.regions)
        if any(each is not None and len(each) != len(self.size) for each in lists):
            raise self.error(f"axes, scales and regions must be as long as size {self.size}")
        if not all(0 < scale < math.inf for scale in self.scales or ()):
            raise self.error(f"scales {self.scales} must be finite and above 0")
        if not np.isfinite(self.regions or ()).all():
            raise self.error(f"regions {self.regions} must be finite")
        if not math.isfinite(self.cubic_coefficient):
            raise self.error(f"the cubic coefficient must be finite, not {self.cubic_coefficient}")

    def resized_axes(self, rank: int) -> tuple[int, ...]:
        if self.axes is not None:
            return self.axes_of(self.axes, rank)
        if rank != len(self.size) + 2:
            raise self.error(f"size {self.size} does not fit an image of rank {rank}")
        return tuple(range(1, rank - 1) if self.data_layout == DataLayout.NHWC else range(2, rank))

    def changed_axes(self, shape: Shape) -> set[int]:
        return {axis for axis, _, _ in self._passes(shape)}

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if x.dtype is DataType.BOOLEAN and self.method != ResizeMethod.NEAREST:
            raise self.error("Booleans cannot be interpolated")
        sizes = dict(zip(self.resized_axes(x.rank), self.size, strict=True))
        if any(count and not x.shape[axis] for axis, count in sizes.items()):
            raise self.error(f"an empty axis of {x} cannot grow")
        for (axis, count), scale in zip(sizes.items(), self.scales or (), strict=False):
            if count and x.shape[axis] * scale + 0.5 < 1:
                raise self.error(f"scale {scale} leaves nothing of axis {axis} of {x}")
        return [x.with_shape(sizes.get(axis, size) for axis, size in enumerate(x.shape))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if not output.size:
            return [x.network.fill(output, 0)]
        if self.data_layout == DataLayout.NCHW and min(self.changed_axes(x.shape), default=0) > 1:
            moved = (0, x.rank - 1, *range(1, x.rank - 1))
            axes = tuple(moved[axis] for axis in self.resized_axes(x.rank))
            inner = attrs.evolve(self, axes=axes, data_layout=DataLayout.NHWC)
            return [between_transposes(inner, x, output=output)]
        if self.method == ResizeMethod.NEAREST and not x.info.is_per_axis:
            return [self.expand_plain(inputs, outputs)[0].encoded(output)]
        if is_narrow(x.info, output):
            [fine] = self.expand_plain([in_fine_steps(x)], outputs)
            ratio = np.asarray(scale_ratio(fine.info, output))
            return [requantized(fine.stored(), ratio, output, Arithmetic.NEAREST)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        info, outside = x.info, np.array(False)
        for axis, at, scale in self._passes(info.shape):
            x = self._sampled(x, axis, at, scale)
            if self.coordinates == ResizeCoordinates.TF_CROP_AND_RESIZE:
                beyond = (at < 0) | (at > info.shape[axis] - 1)
                outside = outside | beyond.reshape(-1, *[1] * (x.rank - axis - 1))
        if outside.any():
            value = x.network.fill(x.info.with_shape(()), self.outside_value)
            filled = x.map(lambda inner, out, fill: np.where(out, fill, inner), outside, value)
            x = filled.labelled(x.info.quantization)
        return [x if x.dtype is info.dtype else x.map(np.rint).cast(info.dtype)]

    def _passes(self, shape: Shape) -> list[tuple[int, Array, float]]:
        """Each axis that changes, where its outputs lie, and its scale, in the cheapest order."""
        passes = []
        for i, axis in enumerate(self.resized_axes(len(shape))):
            at = self._positions(i, shape[axis])
            if not np.array_equal(at, np.arange(shape[axis])):
                passes.append((axis, at, self.scales[i] if self.scales else len(at) / shape[axis]))
        # Inner axes have the shortest vectors, so they go when the tensor is at its smallest.
        return sorted(passes, key=lambda each: (0, each[0]) if each[2] < 1 else (1, -each[0]))

    def _positions(self, i: int, size: int) -> Array:
        """In float32, to break ties as ONNX Runtime does with `scales` and LiteRT does without."""
        count, last = self.size[i], size - 1
        at = np.arange(count, dtype=np.float32)
        start, end = self.regions[i] if self.regions else (0, 1)

        def unscaled(values: Array) -> Array:
            return values / self.scales[i] if self.scales else values * (size / count)

        match self.coordinates, count:
            # In float32, `at * last / last` is not `at` on a long axis.
            case "align_corners", _ if count == size:
                return at
            case "tf_crop_and_resize", _ if (count, start, end) == (size, 0, 1):
                return at
            case "pytorch_half_pixel" | "align_corners", 1:
                return at
            case "align_corners", _:
                return at * last / (count - 1) if self.scales else at * (last / (count - 1))
            case "asymmetric", _:
                return unscaled(at)
            case "tf_half_pixel_for_nn", _:
                return unscaled(at + 0.5)
            case "half_pixel_symmetric", _ if self.scales:
                # Only the offset is in float32 here.
                scale = np.float32(self.scales[i])
                offset = size / 2 * (1 - count / (scale * size))
                return (offset + (at.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
            case "tf_crop_and_resize", 1:
                return at + (np.float32(start) + end) * last / 2
            case "tf_crop_and_resize", _:
                return np.float32(start) * last + at * (end - start) * last / (count - 1)
        return unscaled(at + 0.5) - 0.5

    def _sampled(self, x: Tensor, axis: int, at: Array, scale: float) -> Tensor:
        last = x.shape[axis] - 1
        if self.method == ResizeMethod.NEAREST:
            nearest = self._nearest(at, scale).clip(0, last)
            return x.apply(GatherDescriptor(axis), nearest.astype(np.int32))
        narrowing = min(scale, 1) if self.antialias else 1
        reach = math.ceil((2 if self.method == ResizeMethod.CUBIC else 1) / narrowing)
        sources = np.floor(at)[:, None] + np.arange(1 - reach, reach + 1)
        weights = self._weights(np.abs(sources - at[:, None]) * narrowing)
        if self.exclude_outside:
            weights *= (sources >= 0) & (sources <= last)
        totals = weights.sum(axis=1, keepdims=True)
        weights /= np.where(totals, totals, 1)
        if x.info.quantization:
            taps = x.stored().apply(GatherDescriptor(axis), sources.clip(0, last).astype(np.int32))
            return weighted_sum(taps, weights, axis + 1).labelled(x.info.quantization)
        x = x if x.dtype.is_float else x.cast(DataType.FLOAT32)
        tables = sources.clip(0, last).astype(np.int32), weights.astype(x.dtype.numpy)
        return x.apply(ResampleDescriptor(axis), *tables)

    def _nearest(self, at: Array, scale: float) -> Array:
        below = np.floor(at)
        past_half, tolerance = at - below - 0.5, _TIE_TOLERANCE if self.scales else 0
        goes_up = {
            "floor": False,
            "ceil": at > below,
            "round_prefer_floor": past_half > tolerance,
            "round_prefer_ceil": past_half >= -tolerance,
            "ceil_if_shrinking": (at > below) & (scale < 1),
        }[self.rounding]
        return below + goes_up

    def _weights(self, distance: Array) -> Array:
        if self.method == ResizeMethod.LINEAR:
            return np.maximum(1 - distance, 0)
        a = self.cubic_coefficient
        near = np.polyval([a + 2, -a - 3, 0, 1], distance)
        far = a * np.polyval([1, -5, 8, -4], distance)
        return np.select([distance <= 1, distance < 2], [near, far])
