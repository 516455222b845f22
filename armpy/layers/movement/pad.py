"""The Pad layer."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import attrs

from armpy.expressions import Symbol, call
from armpy.layers.movement.concat import ConcatDescriptor
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.slice import SliceDescriptor
from armpy.sizes import Size, largest, same, smallest, surely_at_least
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
        if any(width < 0 for pair in self.pad_list for width in pair):
            raise self.error(f"padding {self.pad_list} is negative; use Slice to crop")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        if len(self.pad_list) != x.rank:
            raise self.error(f"{len(self.pad_list)} pairs of padding do not fit {x}")
        pairs = list(zip(x.shape, self.pad_list, strict=True))
        if self.mode != PaddingMode.CONSTANT and any(
            smallest(sum(pair), 1) > size for size, pair in pairs
        ):
            raise self.error(f"an empty axis of {x} has nothing to {self.mode}")
        return [x.with_shape(size + sum(pair) for size, pair in pairs)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x], [output] = inputs, outputs
        begin = [0] * x.rank
        for axis, pair in reversed(list(enumerate(self.pad_list))):
            if same(pair, (0, 0)):
                continue
            if self.mode == PaddingMode.CONSTANT:
                # A border that is empty in some requests would need a plan for those, so it is made
                # one wider, and cropped at the end.
                widths = [width + _may_be_empty(width) for width in pair]
                begin[axis] = _may_be_empty(pair[0])
                before, after = ([self._border(x, axis, n)] if n else [] for n in widths)
                [x] = x.network.add_layer(ConcatDescriptor(axis), *before, x, *after)
            else:
                x = x.apply(GatherDescriptor(axis), self._sources(x, axis))
        if not same(x.shape, output.shape):
            x = x.apply(SliceDescriptor(tuple(begin), output.shape))
        return [x]

    def _border(self, x: Tensor, axis: int, width: int) -> Tensor:
        shape = (*x.shape[:axis], width, *x.shape[axis + 1 :])
        return x.network.fill(x.info.with_shape(shape), self.value)

    def _sources(self, x: Tensor, axis: int) -> Tensor:
        """For each position on the padded axis, the input's position that it copies."""
        size, (before, after) = x.shape[axis], self.pad_list[axis]

        def source(position: Symbol) -> Symbol:
            position -= before
            if self.mode == PaddingMode.EDGE:
                return call("clip", position, 0, size - 1)
            if self.mode == PaddingMode.WRAP:
                return position % size
            repeats_edge = int(self.mode == PaddingMode.SYMMETRIC)
            period = largest(2 * (size - 1 + repeats_edge), 1)
            position %= period
            return call("min", position, period - repeats_edge - position)

        return positions(x.network, before + size + after, source)


def _may_be_empty(width: int) -> int:
    return int(type(width) is Size and not same(width, 0) and not surely_at_least(width, 1))
