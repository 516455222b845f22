"""Tables of positions, which are computed by a layer so that their length may be a free size."""

from __future__ import annotations

from collections.abc import Callable

from armpy.expressions import Symbol
from armpy.network import Network, Tensor
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.tensor import DataType


def positions(
    network: Network,
    count: int,
    formula: Callable[[Symbol], Symbol] = lambda position: position,
    dtype: DataType = DataType.INT32,
) -> Tensor:
    """The vector `formula(arange(count))`. Where no size is free, it is folded into a constant."""
    layer = ElementwiseDescriptor(lambda index: formula(index), (count,), dtype)
    return network.add_layer(layer)[0]
