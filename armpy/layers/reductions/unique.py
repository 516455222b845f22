"""The Unique layer, which sorts its input and finds where the values change."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs
import numpy as np

from armpy.layers.movement.scatter import ScatterNdDescriptor
from armpy.layers.positions import positions
from armpy.layers.reductions.cumsum import CumSumDescriptor
from armpy.layers.reductions.nonzero import NonZeroDescriptor
from armpy.layers.reductions.sort_rows import SortRowsDescriptor, comparable_rows
from armpy.layers.reductions.value_order import comparable_values
from armpy.network import Tensor
from armpy.network.descriptor import Descriptor, Infos
from armpy.tensor import DataType, TensorInfo


@attrs.frozen
class UniqueDescriptor(Descriptor):
    """Groups the equal elements of one input, or its equal slices along an axis.

    All NaNs count as equal, and as larger than any number. The outputs are int32. The first three
    are vectors as long as there are items, and their unused places are 0:

    - For each group, the index of its first item.
    - For each item, the index of its group.
    - For each group, the number of its items.
    - The number of groups.

    Attributes:
        axis: The axis whose slices are the items. With None, the items are all the elements.
        sort: Order the groups by value, and slices as in a dictionary. Otherwise they come in the
            order of their first items.

    Raises:
        InvalidLayerError: If the axis is out of range.

    Examples:
        >>> layer = armpy.layers.UniqueDescriptor()
        >>> results = armpy.run_layer(layer, np.int32([7, 3, 7, 7]), backend="CpuRef")
        >>> [each.tolist() for each in results]
        [[1, 0, 0, 0], [1, 0, 1, 1], [1, 3, 0, 0], 2]
    """

    axis: int | None = None
    sort: bool = True

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        [x] = inputs
        items = x.size if self.axis is None else x.shape[self.axis_of(self.axis, x.rank)]
        return [*[TensorInfo((items,), DataType.INT32)] * 3, TensorInfo((), DataType.INT32)]

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        [x] = inputs
        network = x.network
        if not outputs[0].size:
            return [network.fill(info, 0) for info in outputs]
        rows = self._as_rows(comparable_values(x))
        order = rows.apply(SortRowsDescriptor())
        starts_group = _differs_from_previous(rows.take(order))
        starts, count = network.add_layer(NonZeroDescriptor(), starts_group)
        zeros = network.fill(outputs[0], 0)
        groups = zeros.apply(ScatterNdDescriptor(), order[:, None], _numbered(starts_group))
        # The sort keeps equal items in their order, so a group starts with its first item.
        firsts = order.take(starts)
        if self.sort:
            firsts = firsts.map(lambda at, count, index: np.where(index < count, at, 0), count)
        else:
            leaders = firsts.take(groups)
            is_first = leaders.map(lambda leader, index: leader == index)
            firsts, _ = network.add_layer(NonZeroDescriptor(), is_first)
            groups = _numbered(is_first).take(leaders)
        ones = network.fill(outputs[0], 1)
        sizes = zeros.apply(ScatterNdDescriptor("add"), groups[:, None], ones)
        return [firsts, groups, sizes, count]

    def _as_rows(self, x: Tensor) -> Tensor:
        """A matrix with a row for each item."""
        if self.axis is None:
            return x.reshape(x.size, 1)
        axis = self.axis_of(self.axis, x.rank)
        x = x.transpose(axis, *(other for other in range(x.rank) if other != axis))
        return comparable_rows(x.reshape(x.shape[0], math.prod(x.shape[1:])))


def _differs_from_previous(rows: Tensor) -> Tensor:
    """For each row, whether it is the first or differs from the one above."""
    above = positions(rows.network, rows.shape[0], lambda row: row - 1)
    differs = rows.map(
        lambda a, b: ((a != b) & ((a == a) | (b == b))).cast(DataType.UINT8), rows.take(above)
    )
    return differs.max(1).map(lambda differs, index: (differs != 0) | (index == 0))


def _numbered(marks: Tensor) -> Tensor:
    """At each true element, and up to the next, how many true ones come before it."""
    return marks.cast(DataType.INT32).apply(CumSumDescriptor()) - 1
