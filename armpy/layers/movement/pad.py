"""The Pad layer."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from armpy.layers.movement.concat import ConcatDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.tensor import TensorInfo


class PaddingMode(enum.StrEnum):
    """What Pad fills the new elements with. Each example puts two before `a b c`.

    Attributes:
        CONSTANT: The layer's `value`: `0 0 a b c`.
        REFLECT: A mirror image that leaves out the edge: `c b a b c`.
        SYMMETRIC: A mirror image that repeats the edge: `b a a b c`.
        EDGE: The nearest element: `a a a b c`.
        WRAP: The elements from the other end: `b c a b c`.
    """

    CONSTANT = "constant"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"
    EDGE = "edge"
    WRAP = "wrap"


@attrs.frozen
class PadDescriptor(Descriptor):
    """Adds elements before and after each axis of one input.

    Attributes:
        pad_list: How many to add, as one `(before, after)` for each axis.
        mode: What the new elements hold.
        value: Their value in `constant` mode. For a quantised input it is the real value.

    Raises:
        InvalidLayerError: If a count is negative, there is not one pair for each axis, or a mode
            other than `constant` would pad an empty axis.

    Examples:
        >>> layer = armpy.layers.PadDescriptor([(2, 0)], "reflect")
        >>> armpy.run_layer(layer, np.int32([1, 2, 3]), backend="CpuRef").tolist()
        [3, 2, 1, 2, 3]
    """

    pad_list: tuple[tuple[int, int], ...]
    mode: PaddingMode | str = PaddingMode.CONSTANT
    value: int | float = 0

    def validate(self) -> None:
        if any(min(pair) < 0 for pair in self.pad_list):
            raise self.error(f"padding {self.pad_list} is negative; use Slice to crop")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if len(self.pad_list) != x.rank:
            raise self.error(f"{len(self.pad_list)} pairs of padding do not fit {x}")
        pairs = list(zip(x.shape, self.pad_list, strict=True))
        if self.mode != PaddingMode.CONSTANT and any(
            any(pair) and not size for size, pair in pairs
        ):
            raise self.error(f"an empty axis of {x} has nothing to {self.mode}")
        return [x.with_shape(size + sum(pair) for size, pair in pairs)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        for axis, pair in reversed(list(enumerate(self.pad_list))):
            if not any(pair):
                continue
            if self.mode == PaddingMode.CONSTANT:
                before, after = (self._border(x, axis, width) for width in pair)
                x = before.apply(ConcatDescriptor(axis), x, after)
            else:
                mode: Any = str(self.mode)
                sources = np.pad(np.arange(x.shape[axis], dtype=np.int32), pair, mode)
                x = x.apply(GatherDescriptor(axis), sources)
        return [x]

    def _border(self, x: Tensor, axis: int, width: int) -> Tensor:
        shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
        return x.network.fill(x.info.with_shape(shape), self.value)
