"""Local response normalisation, which Arm NN calls Normalization."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence

import attrs

from armpy.layers.data_layout import DataLayout
from armpy.layers.descriptor import RealValuedDescriptor, output_along_axes
from armpy.layers.image.pooling import Pooling2dDescriptor
from armpy.layers.quantized.lookup_tables import of_binary_parts
from armpy.layers.quantized.scales import is_narrow, scale_of, steps_of
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.sizes import largest, smallest
from armpy.tensor import TensorInfo


class NormalizationAlgorithmChannel(enum.StrEnum):
    """Which neighbours local response normalisation sums over.

    Attributes:
        ACROSS: A run of channels, in the same pixel.
        WITHIN: A square of pixels, in the same channel.
    """

    ACROSS = "across"
    WITHIN = "within"


@attrs.frozen
class NormalizationDescriptor(RealValuedDescriptor):
    """Local response normalisation of one input: `x / (k + alpha * sum(x ** 2)) ** beta`.

    The sum is over a window around each element, and stops at the input's edges.

    Attributes:
        norm_size: The window's size. An even window reaches one further after than before.
        alpha: The factor of the sum. It is not divided by the window's size.
        beta: The exponent.
        k: What is added to the scaled sum.
        norm_channel_type: Whether the window covers channels or pixels.
        data_layout: Whether the channels are the last axis, or follow the batch.

    Raises:
        InvalidLayerError: If `norm_size` is below 1, the input's rank is below 2 or for `within` is
            not 4, or the input is neither floating nor quantised.
    """

    norm_size: int
    alpha: float = 1.0
    beta: float = 0.5
    k: float = 1.0
    norm_channel_type: NormalizationAlgorithmChannel | str = NormalizationAlgorithmChannel.ACROSS
    data_layout: DataLayout | str = DataLayout.NHWC

    def validate(self) -> None:
        if self.norm_size < 1:
            raise self.error(f"norm_size must be at least 1, not {self.norm_size}")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if self.norm_channel_type == NormalizationAlgorithmChannel.WITHIN and x.rank != 4:
            raise self.error(f"within channels, the input has rank 4, not {x}")
        return output_along_axes(self, x, [1])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x] = inputs
        if not (x.size and is_narrow(x.info)):
            return super().expand(inputs, outputs)
        steps, scale = steps_of(x), scale_of(x.info)
        weight = self.alpha * float(scale) ** 2
        # Divide by the inverse: a device could fuse a multiplication with the addition of `k`,
        # and would then round differently from other devices.
        sums = self._summed_squares(steps).cast("float32") / (1 / weight if weight else math.inf)
        coarse, fine = of_binary_parts(lambda base: base**self.beta, sums + self.k)
        return [(steps.cast("float32") * scale / (coarse * fine)).encoded(outputs[0])]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        sums = self._summed_squares(x)
        return [
            x.map(lambda value, total: value / (total * self.alpha + self.k) ** self.beta, sums)
        ]

    def _summed_squares(self, x: Tensor) -> Tensor:
        last = self.data_layout == DataLayout.NHWC
        if self.norm_channel_type == NormalizationAlgorithmChannel.WITHIN:
            start, stop = (1, 3) if last else (2, 4)
        else:
            start, stop = (x.rank - 1, x.rank) if last else (1, 2)
        sizes = (*x.shape[start:stop], 1)[:2]
        image = (x**2).reshape(math.prod(x.shape[:start]), *sizes, math.prod(x.shape[stop:]))
        before, after = (self.norm_size - 1) // 2, self.norm_size // 2
        reaches = (largest(size - 1, 0) for size in sizes)
        rows, columns = ((smallest(before, reach), smallest(after, reach)) for reach in reaches)
        window = Pooling2dDescriptor(
            "sum", (sum(rows) + 1, sum(columns) + 1), padding=(rows, columns)
        )
        return image.apply(window).reshape(*x.shape)
