"""Resize and Upsample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np

from armpy.expressions import Symbol, as_symbol, call
from armpy.formats.common.arguments import axes_of, fixed_numbers, integers, require, valid_shape
from armpy.formats.common.shape_arithmetic import known_numbers
from armpy.formats.onnx.registration import Ints, operator
from armpy.layers import ConcatDescriptor, ResizeDescriptor
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Tensor
from armpy.sizes import equal, example, holds_sizes, pinned, same, smallest
from armpy.tensor import DataType

_Coordinates = Literal[
    "align_corners", "asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
    "tf_crop_and_resize", "tf_half_pixel_for_nn",
]  # fmt: skip


#: These treat an axis of scale 1 differently from one that is near it.
_SPECIAL_AT_ONE = ("tf_crop_and_resize", "tf_half_pixel_for_nn")


@attrs.frozen(eq=False)
class _Stretch:
    """One axis: its new size, its scale, and the region that is kept of it.

    The scale is a number, a tensor of one element, or None for the new size over the old one.
    """

    count: int
    scale: float | Tensor | None
    region: Sequence[float] = (0.0, 1.0)

    def has_scale_one(self, size: int) -> bool:
        assert not isinstance(self.scale, Tensor)
        return self.count == size if self.scale is None else self.scale == 1


def _resized(x: Tensor, stretches: dict[int, _Stretch], **fields: Any) -> Tensor:
    require(bool(stretches), f"there is no axis of {x.info} to resize")
    counts = (stretches[axis].count if axis in stretches else n for axis, n in enumerate(x.shape))
    valid_shape(counts, "the resized shape")
    if any(isinstance(each.scale, Tensor) for each in stretches.values()):
        return _resized_by_tensor(x, stretches, **fields)
    # As in ONNX Runtime, an unchanged shape is copied, even if a scale is a little above 1.
    if fields["method"] == "nearest" and all(
        same(each.count, x.shape[axis]) if each.scale is None else each.count == x.shape[axis]
        for axis, each in stretches.items()
    ):
        return x
    scales: Any = tuple(each.scale for each in stretches.values())
    return x.apply(_layer(stretches, scales=scales, **fields))


def _resized_by_tensor(x: Tensor, stretches: dict[int, _Stretch], **fields: Any) -> Tensor:
    stretches = {
        axis: each
        for axis, each in stretches.items()
        if isinstance(each.scale, Tensor) or each.scale != 1
    }
    first, *others = (
        each.scale if isinstance(each.scale, Tensor) else np.array([each.scale], np.float32)
        for each in stretches.values()
    )
    scales = x.network.to_tensor(first).apply(ConcatDescriptor(), *others)
    if fields["method"] == "nearest":
        unchanged = smallest(*(equal(each.count, x.shape[i]) for i, each in stretches.items()))
        scales = scales.map(lambda scale: np.where(as_symbol(unchanged) == 1, 1, scale))
    return x.apply(_layer(stretches, **fields), scales)


def _layer(stretches: dict[int, _Stretch], **fields: Any) -> ResizeDescriptor:
    size = tuple(each.count for each in stretches.values())
    regions: Any = tuple(each.region for each in stretches.values())
    return ResizeDescriptor(
        size, axes=tuple(stretches), regions=regions, data_layout="nchw", **fields
    )


def _scaled(
    x: Tensor, axes: Ints, scales: Tensor | Sequence[float], may_vary: bool = True
) -> dict[int, _Stretch]:
    """The axes for given scales. Unless they `may_vary`, each value needs a plan of its own."""
    tensor = (
        scales
        if isinstance(scales, Tensor)
        else x.network.add_constant(np.array(scales, np.float32))
    )
    numbers = known_numbers(tensor) if may_vary else fixed_numbers(tensor)
    problem = f"scales {numbers} do not fit {x.info}".replace("None", "?")
    fits = all(scale is None or 0 < scale < math.inf for scale in numbers)
    require(fits and len(numbers) == len(axes), problem)
    olds = [x.shape[axis] for axis in axes]
    if None in numbers:
        vector = tensor.reshape(len(axes))
        counts = _scaled_sizes(olds, vector)
        require(all(count >= 0 for count in counts), "a scale is not finite and above 0")
        return {
            axis: _Stretch(counts[i], vector[i : i + 1])
            if numbers[i] is None
            else _stretch_by(x, axis, numbers[i])
            for i, axis in enumerate(axes)
        }
    return {axis: _stretch_by(x, axis, scale) for axis, scale in zip(axes, numbers, strict=True)}


def _stretch_by(x: Tensor, axis: int, scale: float) -> _Stretch:
    size = x.shape[axis]
    if not holds_sizes(size):
        return _Stretch(int(min(float(np.float32(scale) * size), 2.0**62)), scale)
    [count] = (
        [size] if scale == 1 else _scaled_sizes([size], x.network.to_tensor(np.float32(scale)))
    )
    return _Stretch(count, scale)


def _scaled_sizes(sizes: Ints, scales: Tensor) -> list[int]:
    """Each size times its scale in float32, rounded down, or -1 for a scale that is not valid."""

    def count(size: Symbol, scale: Symbol) -> Symbol:
        is_valid = (scale > 0) & call("is_finite", scale)
        return call("where", is_valid, (size * scale).cast("int64"), -1)

    counts = sizes_as_tensor(scales.network, sizes).cast(DataType.FLOAT32).map(count, scales)
    return integers(counts, guess=sizes)


def _sized(
    x: Tensor, axes: Ints, given: Tensor, policy: str, may_vary: bool
) -> dict[int, _Stretch]:
    olds = [x.shape[axis] for axis in axes]
    sizes = integers(given, guess=[x.shape[axis] * (1 if axis < 2 else 2) for axis in axes])
    require(
        len(sizes) == len(olds)
        and all(new > 0 if old else new == 0 for new, old in zip(sizes, olds, strict=True)),
        f"sizes {example(sizes)} do not fit {x.info}",
    )
    if policy == "stretch":
        return dict(zip(axes, map(_Stretch, sizes, map(_ratio, sizes, olds)), strict=True))
    if may_vary and holds_sizes((sizes, olds)) and all(olds):
        before, after = (sizes_as_tensor(x.network, each).cast("float32") for each in (olds, sizes))
        common = (after / before).reduce("min" if policy == "not_larger" else "max", keep_dims=True)
        counts = before.map(lambda n, scale: call("round_away", n * scale).cast("int64"), common)
        found = integers(counts, guess=sizes)
        return {axis: _Stretch(count, common) for axis, count in zip(axes, found, strict=True)}
    sizes, olds = pinned((sizes, olds))
    ratios = (new / old if old else 1 for new, old in zip(sizes, olds, strict=True))
    scale = (min if policy == "not_larger" else max)(ratios)
    # Multiply in float32, so that a size that ends in .5 rounds as in ONNX Runtime.
    sizes = [math.floor(float(np.float32(scale) * old) + 0.5) for old in olds]
    return {axis: _Stretch(count, scale) for axis, count in zip(axes, sizes, strict=True)}


def _ratio(new: int, old: int) -> float | None:
    """`new / old`, if that is the same in every request."""
    top, bottom = example(new), example(old)
    if not bottom:
        return 1
    return top / bottom if same(new * bottom, old * top) else None


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(
    x: Tensor,
    scales_input: Tensor | None = None,
    *,
    mode: Literal["nearest", "linear"] = "nearest",
    scales: Sequence[float] = (),
) -> Tensor:
    factors = scales if scales_input is None else scales_input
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
    has_scales, has_sizes = (each is not None and each.size > 0 for each in (scales, sizes))
    require(has_scales != has_sizes, "it takes either scales or sizes")
    may_vary = not antialias and coordinate_transformation_mode not in _SPECIAL_AT_ONE
    if scales is not None and has_scales:
        stretches = _scaled(x, axes, scales, may_vary)
    else:
        assert sizes is not None
        stretches = _sized(x, axes, sizes, keep_aspect_ratio_policy, may_vary)
    if coordinate_transformation_mode == "tf_crop_and_resize" and roi is not None and roi.size:
        require(roi.size == 2 * len(axes), f"roi {roi.info} does not fit {len(axes)} axes")
        bounds = fixed_numbers(roi)
        for axis, start, end in zip(axes, bounds, bounds[len(axes) :], strict=False):
            # ONNX Runtime does not crop an axis of scale 1.
            if not stretches[axis].has_scale_one(x.shape[axis]):
                stretches[axis] = attrs.evolve(stretches[axis], region=(start, end))
    if coordinate_transformation_mode == "tf_half_pixel_for_nn":
        # This mode shifts even an axis of scale 1, which would blend the channels.
        stretches = {i: each for i, each in stretches.items() if not each.has_scale_one(x.shape[i])}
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
