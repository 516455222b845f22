"""Fits a picture to an input's size, layout, type and quantisation."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from armpy import InputError, TensorSpec
from armpy.tensor import Array, Shape

_MODES = {3: "RGB", 1: "L", 4: "RGBA"}  # by number of channels, the likeliest first
_LAYOUTS = ("nhwc", "nchw", "hwc", "chw", "nhw", "hw")

#: The meaning of each axis, and the sizes that the model fixes.
Layout = tuple[str, dict[str, int]]


def parse_channel_values(flag: str, text: str | None) -> tuple[float, ...]:
    if text is None:
        return ()
    try:
        values = tuple(map(float, text.strip("[]()").replace(",", " ").split()))
    except ValueError:
        values = ()
    if not values or not all(map(math.isfinite, values)):
        raise InputError(f"{flag} takes one number, or one a channel with commas, not {text!r}")
    return values


@attrs.frozen
class ImageRecipe:
    """How a model wants its pictures: `(pixel - mean) / std`, with pixels from 0 to `white`."""

    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    white: float | None = None
    bgr: bool = False
    crop: bool = False
    #: The input shapes that the model was saved for, if it takes no others.
    saved_shapes: Sequence[Mapping[str, Shape]] = ()

    def __attrs_post_init__(self) -> None:
        if min(self.std, default=1) <= 0:
            raise InputError(f"--std must be above zero, not {min(self.std)}")
        if self.white is not None and not 0 < self.white < math.inf:
            raise InputError(f"--white must be above zero and finite, not {self.white}")

    @property
    def normalizes(self) -> bool:
        return bool(self.mean or self.std or self.white)

    def normalized(self, pixels: Array) -> Array:
        """The real values of channels-last pixels that lie between 0 and 1."""
        channels = pixels.shape[-1]
        for flag, values in (("--mean", self.mean), ("--std", self.std)):
            if len(values) not in (0, 1, channels):
                raise InputError(f"{flag} has {len(values)} values for {channels} channel(s)")
        white = self.white or (255 if max(self.mean + self.std, default=0) > 1 else 1)
        return (pixels * white - np.array(self.mean or 0)) / np.array(self.std or 1)


def image_to_array(content: bytes, spec: TensorSpec, recipe: ImageRecipe, name: str = "") -> Array:
    image = _decoded(content)
    saved = [shapes[name] for shapes in recipe.saved_shapes if name in shapes]
    layouts = _layouts_for([attrs.evolve(spec, shape=shape) for shape in saved] or [spec])
    # Of several saved shapes, the image's own size needs no resampling.
    layout, sizes = max(layouts, key=lambda x: (x[1].get("w"), x[1].get("h")) == image.size)
    size = (sizes.get("w", image.width), sizes.get("h", image.height))
    pixels = _pixels(image, sizes.get("c", 1), size, recipe.crop)
    if recipe.bgr and pixels.shape[-1] > 1:
        pixels[..., :3] = pixels[..., 2::-1].copy()
    values = pixels if not recipe.normalizes else recipe.normalized(pixels)
    if layout.endswith("chw"):
        values = values.transpose(2, 0, 1)
    elif "c" not in layout:
        values = values[..., 0]
    return _stored(values[None] if "n" in layout else values, spec, recipe.normalizes)


def _decoded(content: bytes) -> Image.Image:
    try:
        return ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    except UnidentifiedImageError:
        raise InputError("this is neither a .npy array nor an image") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot decode the image: {error}") from None


def _layouts_for(specs: Sequence[TensorSpec]) -> list[Layout]:
    layouts = [layout for spec in specs if (layout := _layout_of(spec))]
    if not layouts:
        raise InputError(f"{specs[0]} is expected, which is not one image; pass a .npy array")
    return layouts


def _layout_of(spec: TensorSpec) -> Layout | None:
    shape, fitting = spec.shape or (), []
    for layout in _LAYOUTS:
        if len(layout) != len(shape):
            continue
        sizes = {x: size for x, size in zip(layout, shape, strict=True) if isinstance(size, int)}
        has_channels = "c" not in layout or sizes.get("c") in _MODES
        has_area = min(sizes.get("h", 2), sizes.get("w", 2)) > 1
        if has_channels and has_area and sizes.get("n", 1) == 1:
            fitting.append((layout, sizes))
    if not fitting or not (spec.dtype.is_float or spec.dtype.is_integer):
        return None
    return min(fitting, key=lambda fit: list(_MODES).index(fit[1].get("c", 1)))


def _pixels(image: Image.Image, channels: int, size: tuple[int, int], crop: bool) -> Array:
    """Rows, columns and channels, from 0 to 1."""
    is_deep = image.mode.startswith(("I", "F"))  # grey; Pillow would clip it to 8 bits
    if is_deep:
        white = 1 if image.mode == "F" else 65535
        image = Image.fromarray(np.asarray(image, np.float32))
    else:
        white = 255
        if image.has_transparency_data and channels != 4:
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        image = image.convert("RGBA").convert(_MODES[channels])
    method = Image.Resampling.BILINEAR
    image = ImageOps.fit(image, size, method) if crop else image.resize(size, method)
    pixels = np.atleast_3d(np.asarray(image, np.float64) / white)
    if is_deep:
        pixels = pixels.repeat(channels, axis=-1)
        pixels[..., 3:] = 1
    return pixels


def _stored(values: Array, spec: TensorSpec, are_real: bool) -> Array:
    """Real values are quantised. Plain pixels become bytes, as integer models mostly take them."""
    if spec.dtype.is_float:
        return values.astype(spec.dtype.numpy)
    low, high = spec.dtype.limits
    if spec.quantization and (are_real or spec.dtype.itemsize > 1):
        scales = spec.quantization.scales(values.ndim)
        values = np.rint(values / scales) + spec.quantization.zero_points(values.ndim)
    elif not are_real:
        values = values * 255 + (low if spec.dtype.itemsize == 1 else 0)
    return np.rint(values).clip(low, high).astype(spec.dtype.numpy)
