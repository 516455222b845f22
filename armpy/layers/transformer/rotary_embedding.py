"""The RotaryEmbedding layer, which tells attention where each query and key stands."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.movement.concat import ConcatDescriptor, StackDescriptor
from armpy.layers.movement.flat_indices import look_up
from armpy.layers.movement.split import SplitDescriptor
from armpy.layers.transformer.head_layout import HeadLayout
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.sizes import same, smallest
from armpy.tensor import TensorInfo


@attrs.frozen
class RotaryEmbeddingDescriptor(RealValuedDescriptor):
    """Turns pairs of each head's elements through angles that depend on its position.

    The inputs are `x`, which has rank 4, the angles' cosines, their sines, and optionally integer
    position ids of shape (batch or 1, positions). With ids, the cosines and sines are tables of
    shape (places, pairs), and an id names a row. Without, they have the shape
    (batch or 1, positions, pairs).

    A pair `(a, b)` becomes `(a * cos - b * sin, a * sin + b * cos)`. The pairs make up the first
    `2 * pairs` elements of a head, and any further elements stay as they are.

    With `turned_heads` and `split`, one layer takes packed queries, keys and values, turns the
    first two and hands out all three.

    Attributes:
        interleaved: Pair `i` is the elements `2 * i` and `2 * i + 1`, not `i` and `i + pairs`.
        layout: The order of the axes of `x` and of the outputs.
        turned_heads: Turn only so many heads, the first ones, and copy the others. None is all.
        split: Give several outputs, with so many consecutive heads each.

    Raises:
        InvalidLayerError: If the shapes or types do not fit, or there are too few heads.
        InputError: If an id is negative or beyond the tables. It is raised when the result is read.

    Examples:
        >>> x, ids = np.float32([[[[1, 2], [1, 2]]]]), np.int32([[0, 1]])
        >>> cos, sin = np.float32([[1], [0]]), np.float32([[0], [1]])
        >>> layer = armpy.layers.RotaryEmbeddingDescriptor()
        >>> armpy.run_layer(layer, x, cos, sin, ids, backend="CpuRef").tolist()
        [[[[1.0, 2.0], [-2.0, 1.0]]]]
    """

    input_counts = (3, 4)

    interleaved: bool = False
    layout: HeadLayout | str = HeadLayout.HEADS_FIRST
    turned_heads: int | None = None
    split: tuple[int, ...] = ()

    @property
    def head_axis(self) -> int:
        """The axis of `x` that counts the heads."""
        return 1 if self.layout == HeadLayout.HEADS_FIRST else 2

    def validate(self) -> None:
        if any(count < 0 for count in (self.turned_heads or 0, *self.split)):
            raise self.error("a number of heads cannot be negative")

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, cos, sin, *ids = inputs
        self.require_real(x, cos, sin)
        if x.rank != 4 or x.is_per_axis:
            raise self.error(f"it takes heads of rank 4 with at most one scale, not {x}")
        self._check_angles(x, cos, sin, *ids)
        heads = x.shape[self.head_axis]
        if self.turned_heads is not None and self.turned_heads > heads:
            raise self.error(f"{x} does not have {self.turned_heads} heads to turn")
        if self.split and sum(self.split) != heads:
            raise self.error(f"the heads of {x} cannot be split into {list(self.split)}")
        before, after = x.shape[: self.head_axis], x.shape[self.head_axis + 1 :]
        return [x.with_shape((*before, count, *after)) for count in self.split or (heads,)]

    def _check_angles(
        self, x: TensorInfo, cos: TensorInfo, sin: TensorInfo, ids: TensorInfo | None = None
    ) -> None:
        if cos.shape != sin.shape or cos.rank != (2 if ids else 3):
            wanted = "(places, pairs)" if ids else "(batch, positions, pairs)"
            raise self.error(f"cosines and sines have the shape {wanted}, not {cos} and {sin}")
        if not 0 < 2 * cos.shape[-1] <= x.shape[3]:
            raise self.error(f"heads of {x.shape[3]} cannot be turned by {cos.shape[-1]} angles")
        if ids and not (ids.dtype.is_integer and ids.rank == 2):
            raise self.error(f"position ids are integers of rank 2, not {ids}")
        if ids and smallest(ids.size, 1) > cos.shape[0]:
            raise self.error("the tables are empty, so every position is out of range")
        batch, length = (ids or cos).shape[:2]
        fits = same(batch, 1) or batch == x.shape[0] or batch == 1
        if not fits or length != x.shape[3 - self.head_axis]:
            raise self.error(f"{ids or cos} does not match the batch and the positions of {x}")

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, cos, sin, *ids = inputs
        if ids:
            # A Gather would count a negative id from the end.
            rows = ids[0].cast("int64").map(lambda row: np.where(row < 0, cos.shape[0], row))
            cos, sin = look_up(self, cos, rows), look_up(self, sin, rows)
        each_head = np.s_[:, None] if self.head_axis == 1 else np.s_[:, :, None]
        cos, sin = cos[each_head], sin[each_head]
        if self.turned_heads is None:
            y = self._turned(x, cos, sin)
        else:
            turned, kept = self._cut(
                x, (self.turned_heads, x.shape[self.head_axis] - self.turned_heads)
            )
            y = self._turned(turned, cos, sin).apply(ConcatDescriptor(self.head_axis), kept)
        return self._cut(y, self.split) if self.split else [y]

    def _cut(self, x: Tensor, counts: tuple[int, ...]) -> list[Tensor]:
        return x.network.add_layer(SplitDescriptor(counts, self.head_axis), x)

    def _turned(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        (*leading, size), pairs = x.shape, cos.shape[-1]
        if self.interleaved:
            a, b = x[..., 0 : 2 * pairs : 2], x[..., 1 : 2 * pairs : 2]
        else:
            a, b = x[..., :pairs], x[..., pairs : 2 * pairs]
        stack = StackDescriptor(4 if self.interleaved else 3)
        turned = (a * cos - b * sin).apply(stack, a * sin + b * cos).reshape(*leading, 2 * pairs)
        if same(2 * pairs, size):
            return turned
        return turned.apply(ConcatDescriptor(3), x[..., 2 * pairs :])
