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

#: ONNX Runtime counts a position this close to a half as a tie, because its division is inexact.
_TIE_TOLERANCE = 1e-6


class ResizeMethod(enum.StrEnum):
    """How Resize computes a value that lies between the input's elements.

    Attributes:
        NEAREST: It copies one neighbour, which `NearestRounding` chooses.
        LINEAR: It interpolates between two neighbours on each axis (bilinear, for an image).
        CUBIC: It interpolates between four neighbours on each axis (bicubic, for an image).
    """

    NEAREST = "nearest"
    LINEAR = "linear"
    CUBIC = "cubic"


class ResizeCoordinates(enum.StrEnum):
    """Where output `i` of a resized axis lies in the input. The names are ONNX's.

    Here `old` and `new` are the axis's sizes, and `scale` is `new / old` unless the layer gives
    `scales`.

    Attributes:
        ASYMMETRIC: At `i / scale`.
        ALIGN_CORNERS: At `i * (old - 1) / (new - 1)`, so that both ends coincide.
        HALF_PIXEL: At `(i + 0.5) / scale - 0.5`.
        HALF_PIXEL_SYMMETRIC: As `HALF_PIXEL`, but centred if `old * scale` differs from `new`.
        PYTORCH_HALF_PIXEL: As `HALF_PIXEL`, but a single output lies at 0.
        TF_HALF_PIXEL_FOR_NN: At `(i + 0.5) / scale`.
        TF_CROP_AND_RESIZE: Spread evenly from the start to the end of the layer's `regions`.
    """

    ASYMMETRIC = "asymmetric"
    ALIGN_CORNERS = "align_corners"
    HALF_PIXEL = "half_pixel"
    HALF_PIXEL_SYMMETRIC = "half_pixel_symmetric"
    PYTORCH_HALF_PIXEL = "pytorch_half_pixel"
    TF_HALF_PIXEL_FOR_NN = "tf_half_pixel_for_nn"
    TF_CROP_AND_RESIZE = "tf_crop_and_resize"


class NearestRounding(enum.StrEnum):
    """Which neighbour a nearest Resize copies, for a position between two elements.

    Attributes:
        FLOOR: The one before.
        CEIL: The one after.
        ROUND_PREFER_FLOOR: The nearer one, or the one before if they are equally near.
        ROUND_PREFER_CEIL: The nearer one, or the one after if they are equally near.
        CEIL_IF_SHRINKING: The one after if the scale is below 1, otherwise the one before.
    """

    FLOOR = "floor"
    CEIL = "ceil"
    ROUND_PREFER_FLOOR = "round_prefer_floor"
    ROUND_PREFER_CEIL = "round_prefer_ceil"
    CEIL_IF_SHRINKING = "ceil_if_shrinking"


@attrs.frozen
class ResizeDescriptor(RealValuedDescriptor):
    """Changes the sizes of an image, or of any axes of a tensor, by sampling or interpolating.

    It takes one input, and the output has the same type. Interpolated plain integers are rounded to
    the nearest, with ties to even.

    Attributes:
        size: The new size of each resized axis.
        method: How to compute a value between the input's elements.
        coordinates: Where each output lies in the input.
        rounding: For `nearest`: which neighbour to copy.
        data_layout: Where the channels are, which decides the axes if `axes` is None.
        axes: The axes to resize. None means all but the batch and the channels.
        scales: For each resized axis, a ratio to use in place of its new size over its old one.
        regions: For `tf_crop_and_resize`: each axis's `(start, end)`, as fractions of its length.
            None means the whole axis.
        cubic_coefficient: For `cubic`: the coefficient `a` of Keys' kernel.
        antialias: For `linear` and `cubic`: widen the kernel by the factor that an axis shrinks by.
        exclude_outside: Give no weight to neighbours outside the input. Otherwise its edges repeat.
        outside_value: For `tf_crop_and_resize`: the value of outputs that lie outside the input.

    Raises:
        InvalidLayerError: If a size is negative, a scale is not positive or leaves nothing of its
            axis, a scale, region or coefficient is not finite, the fields' lengths do not fit each
            other or the input, an empty axis would grow, or Booleans would be interpolated.

    Examples:
        >>> layer = armpy.layers.ResizeDescriptor((3,), "linear", "align_corners", axes=(0,))
        >>> armpy.run_layer(layer, np.float32([0, 10]), backend="CpuRef").tolist()
        [0.0, 5.0, 10.0]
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
        """The axis that each item of `size` refers to, for an input of this rank."""
        if self.axes is not None:
            return self.axes_of(self.axes, rank)
        if rank != len(self.size) + 2:
            raise self.error(f"size {self.size} does not fit an image of rank {rank}")
        return tuple(range(1, rank - 1) if self.data_layout == DataLayout.NHWC else range(2, rank))

    def changed_axes(self, shape: Shape) -> set[int]:
        """The resized axes whose outputs are not simply the inputs, for an input of this shape."""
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
        # Shrinking axes go first and growing ones last. An inner axis is the slowest to resample,
        # having few contiguous elements after it, so it goes when the tensor is at its smallest.
        return sorted(passes, key=lambda each: (0, each[0]) if each[2] < 1 else (1, -each[0]))

    def _positions(self, i: int, size: int) -> Array:
        """Where the outputs of the `i`th resized axis lie, in an input axis of this size.

        The arithmetic is in float32 and in a fixed order, so that ties fall as they do in ONNX
        Runtime (with `scales`) and in LiteRT (without).
        """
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
        """Resize one axis, whose outputs lie at the positions `at`."""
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
