"""The L2Normalization layer."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.data_layout import DataLayout
from armpy.layers.descriptor import RealValuedDescriptor, output_along_axes
from armpy.layers.quantized.normalization import coarse_l2_normalized, l2_normalized
from armpy.layers.quantized.scales import is_narrow
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import TensorInfo


@attrs.frozen
class L2NormalizationDescriptor(RealValuedDescriptor):
    """Scales each vector along one axis of its input to a length of 1.

    The output is `x / sqrt(max(sum(x ** 2), eps))`, and a vector of zeros stays zero.

    Attributes:
        eps: The least that the sum of squares is taken to be.
        data_layout: Where the channels are, which decides the axis if `axis` is None.
        axis: The axis of the vectors. None means the channels.
        coarse: Copy LiteRT's 8-bit results, which ignore `eps` and may be a step or more off the
            real ones. Quantised TFLite models set it.

    Raises:
        InvalidLayerError: If the axis is out of range, or the input is neither floating nor
            quantised.
    """

    eps: float = 1e-12
    data_layout: DataLayout | str = DataLayout.NHWC
    axis: int | None = None
    coarse: bool = attrs.field(default=False, kw_only=True)

    @property
    def summed_axis(self) -> int:
        channels = -1 if self.data_layout == DataLayout.NHWC else 1
        return channels if self.axis is None else self.axis

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        return output_along_axes(self, inputs[0], [self.summed_axis])

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        [x], [output] = inputs, outputs
        if x.size and is_narrow(x.info):
            if self.coarse and (y := coarse_l2_normalized(x, self.summed_axis, output)) is not None:
                return [y.labelled(output.quantization)]
            return [l2_normalized(x, self.summed_axis, self.eps).encoded(output)]
        return super().expand(inputs, outputs)

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        squares = (x**2).sum([self.summed_axis], keep_dims=True)
        norm = squares.map(lambda total: np.sqrt(np.maximum(total, self.eps)))
        return [x.map(lambda value, size: np.where(size == 0, 0, value / size), norm)]
