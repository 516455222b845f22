"""The RoiAlign layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo

MAX_SAMPLING_RATIO = 256


@attrs.frozen
class RoiAlignDescriptor(RealValuedDescriptor):
    """Cuts each region of an image into bins, and pools a grid of bilinear samples in each bin.

    The inputs are the images (batch, height, width, channels), the regions (regions, 4) as left,
    top, right and bottom, and an integer for each region that names its image. The output is
    (regions, rows, columns, channels). A sample more than one pixel outside the image is 0, and a
    nearer one moves to the edge.

    Attributes:
        bins: The rows and the columns of bins.
        spatial_scale: What turns the regions' coordinates into pixels.
        sampling_ratio: How many samples a bin has along each axis. With 0 that is the bin's size in
            pixels, rounded up, and a bin without samples gives 0.
        half_pixel: A pixel's centre has the coordinate 0.5. Otherwise it has 0, and a region is at
            least one pixel wide and high.
        maximum: Give the largest of the samples' weighted pixels, as ONNX does, in place of the
            samples' mean.

    Raises:
        InvalidLayerError: If there is no bin, `sampling_ratio` is not from 0 to 256, or the inputs
            do not fit.
        InputError: If a region names no image. It is raised when the result is read.

    Examples:
        >>> image = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
        >>> regions, owners = np.float32([[0, 0, 4, 2]]), np.int32([0])
        >>> layer = armpy.layers.RoiAlignDescriptor(bins=(1, 2))
        >>> armpy.run_layer(layer, image, regions, owners, backend="CpuRef").ravel().tolist()
        [2.5, 4.5]
    """

    input_counts = (3, 3)

    bins: tuple[int, int]
    spatial_scale: float = 1.0
    sampling_ratio: int = 0
    half_pixel: bool = True
    maximum: bool = False

    def validate(self) -> None:
        if min(self.bins) < 1:
            raise self.error("the output's height or width is below 1")
        if not 0 <= self.sampling_ratio <= MAX_SAMPLING_RATIO:
            raise self.error(f"sampling_ratio must be from 0 to {MAX_SAMPLING_RATIO}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, regions, owners = inputs
        self.require_real(x, regions)
        if x.rank != 4 or owners.rank != 1 or regions.shape != (owners.size, 4):
            raise self.error(f"{regions} and {owners} are not regions of {x}")
        if not owners.dtype.is_integer or owners.quantization:
            raise self.error(f"a region names its image by an integer, not by {owners}")
        if owners.size and 0 in x.shape[:3]:
            raise self.error(f"{x} has no pixels to sample")
        return [x.with_shape((owners.size, *self.bins, x.shape[3]))]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        """Gather every sample's pixels. Without a sampling ratio, their number is unknown."""
        if not self.sampling_ratio:
            return None
        x, regions, owners = inputs
        batch, height, width, channels = x.shape
        corners = regions * self.spatial_scale - 0.5 * self.half_pixel
        rows, down = self._taps(corners[:, 1], corners[:, 3], self.bins[0], height)
        columns, across = self._taps(corners[:, 0], corners[:, 2], self.bins[1], width)
        # Looking each region's image up checks its index. The axes are then those of `rows`,
        # followed by the last two of `columns`.
        images = positions(x.network, batch).take(owners).along(0, 3)
        pixels = ((images * height + rows) * width)[..., None, None] + columns[:, None, None]
        weights = (down[..., None, None] * across[:, None, None])[..., None]
        values = x.reshape(batch * height * width, channels).take(pixels)
        terms = values.map(lambda value, weight: np.where(weight == 0, 0, value * weight), weights)
        return [terms.max((2, 4)) if self.maximum else terms.sum((2, 4)) / self.sampling_ratio**2]

    def _taps(self, start: Tensor, end: Tensor, bins: int, size: int) -> tuple[Tensor, Tensor]:
        """Along one axis, the pixels of each bin and their weights, as (regions, bins, taps)."""
        samples, dtype = self.sampling_ratio, start.dtype.numpy
        length = end - start if self.half_pixel else (end - start).map(lambda v: np.maximum(v, 1))
        step = (length / bins).along(0, 4)
        origins = start.along(0, 4) + step * np.arange(bins, dtype=dtype).reshape(-1, 1, 1)
        at = origins + step * (np.arange(samples, dtype=dtype) + 0.5).reshape(-1, 1) / samples
        is_second = np.array([False, True])

        def clamped(at: Any) -> Any:
            return np.minimum(np.maximum(at, 0), size - 1)

        def pixel(at: Any, is_second: Any) -> Any:
            return np.minimum(clamped(at).cast("int32") + is_second, size - 1).cast("int32")

        def weight(at: Any, is_second: Any) -> Any:
            share = clamped(at) - np.floor(clamped(at))
            return np.where((at >= -1) & (at <= size), np.where(is_second, share, 1 - share), 0)

        shape = (start.size, bins, 2 * samples)
        return at.map(pixel, is_second).reshape(*shape), at.map(weight, is_second).reshape(*shape)
