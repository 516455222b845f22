"""The Resample layer: weighted sums along one axis, to which an interpolating Resize expands."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class ResampleDescriptor(RealValuedDescriptor):
    """Makes each output along one axis a weighted sum of a few inputs.

    The inputs are `x`, int32 `sources` (count, taps) and `weights` (count, taps). The output is `x`
    with `count` elements along `axis`, where `output[i] = sum(weights[i, t] * x[sources[i, t]] for
    t in range(taps))`.

    A source outside the axis is moved to its nearest end. A tap whose weight is 0 is left out, so a
    NaN or an infinity at its source has no effect.

    Attributes:
        axis: The axis of `x` to resample.

    Raises:
        InvalidLayerError: If `x` and `weights` are neither of one floating type nor both quantised,
            the two tables are not matrices of one shape, `sources` is not int32, or there are no
            taps or nothing to sample.
    """

    input_counts = (3, 3)

    axis: int = 0

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, sources, weights = inputs
        axis = self.axis_of(self.axis, x.rank)
        self.require_real(x, weights)
        if sources.dtype is not DataType.INT32 or sources.quantization:
            raise self.error(f"sources are plain int32, not {sources}")
        if sources.rank != 2 or sources.shape != weights.shape:
            raise self.error(f"{sources} and {weights} must be matrices of one shape")
        if not (x.shape[axis] and sources.shape[1]):
            raise self.error(f"there is nothing to sample in axis {axis} of {x} with {sources}")
        return [x.with_shape((*x.shape[:axis], sources.shape[0], *x.shape[axis + 1 :]))]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        x, sources, weights = inputs
        if self.is_basic([x.info, weights.info], outputs):
            return None
        return [x.decoded().apply(self, sources, weights.decoded()).encoded(outputs[0])]
