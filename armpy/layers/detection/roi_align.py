"""The RoiAlign layer."""

from __future__ import annotations

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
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
