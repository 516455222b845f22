"""The geometry that convolution and pooling share: SAME and VALID padding, in any rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tflite import Padding

from armpy.errors import ModelError
from armpy.formats.common.arguments import require_rank
from armpy.layers.sliding_window import Pair, same_padding, window_span
from armpy.network import Tensor
from armpy.sizes import largest


def spatial_padding(
    padding: int,
    image: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Any:
    """The padding before and after each axis of `image`."""
    if padding == Padding.VALID:
        return ((0, 0),) * len(image)
    if padding != Padding.SAME:
        raise ModelError(f"padding {padding} is neither SAME nor VALID")
    if min(stride) < 1:
        raise ModelError(f"stride {stride} must be at least 1")
    return tuple(map(same_padding, image, window, stride, dilation))


def explicit_padding(
    padding: int, x: Tensor, window: Sequence[int], stride: Pair, dilation: Pair = (1, 1)
) -> tuple[Pair, Pair]:
    require_rank(x, 4)
    rows, columns = spatial_padding(padding, x.shape[1:3], window, stride, dilation)
    return rows, columns


def transposed_geometry(
    padding: int,
    x: Tensor,
    image: Sequence[int],
    window: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> tuple[Any, Any, Any, Any]:
    """The stride, crops, dilation and output padding that make an output of the size `image`."""
    pads = spatial_padding(padding, image, window, stride, dilation)
    spans = map(window_span, window, dilation)
    excess = [
        (size - 1) * step + span - before - wanted
        for size, step, span, (before, _), wanted in zip(
            x.shape[1:-1], stride, spans, pads, image, strict=True
        )
    ]
    crops = tuple((pair[0], largest(more, 0)) for pair, more in zip(pads, excess, strict=True))
    return stride, crops, dilation, tuple(largest(more, 0) - more for more in excess)
