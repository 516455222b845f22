"""Tables that follow from positions and sizes alone, such as the sources of a Resize.

Where no size is free, a table is an array, and so becomes a constant. Otherwise a layer computes it
in each run, by the same formula.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from armpy.expressions import Symbol, as_symbol, evaluate, trace, typed
from armpy.network import Network, Tensor
from armpy.network.primitives.elementwise import ElementwiseDescriptor
from armpy.sizes import Size, holds_sizes
from armpy.tensor import Array, DataType, Shape

Table = Array | Tensor


def tabulated(
    network: Network, formula: Callable[..., Any], *operands: Table, shape: Shape = ()
) -> Table:
    """Apply an elementwise formula to other tables, or to the `index` of each place in `shape`."""
    expression = trace(formula, len(operands))
    arrays = [np.asarray(each) for each in operands if not isinstance(each, Tensor)]
    if len(arrays) < len(operands) or holds_sizes((expression, shape)):
        return network.add_layer(ElementwiseDescriptor(expression, shape), *operands)[0]
    shape = np.broadcast_shapes(shape, *(each.shape for each in arrays))
    types = tuple(DataType(each.dtype) for each in arrays)
    return np.broadcast_to(evaluate(typed(expression, types), arrays, shape), shape)


def quotient(a: float | np.floating, b: int, dtype: DataType = DataType.FLOAT32) -> Symbol:
    """`a / b` in a formula, where either may be a free size. The host divides plain numbers."""
    if type(a) is Size or type(b) is Size:
        return as_symbol(a).cast(dtype) / b
    return as_symbol(dtype.numpy.type(a / b))


def positions(
    network: Network,
    count: int,
    formula: Callable[[Symbol], Symbol] = lambda position: position,
    dtype: DataType = DataType.INT32,
) -> Tensor:
    """The vector `formula(arange(count))`, as a tensor."""
    table = tabulated(network, lambda index: formula(index).cast(dtype), shape=(count,))
    return network.to_tensor(table)
