"""Sparse constants, which take their full size only when someone needs their values."""

import numpy as np

from armpy.network import Constant
from armpy.tensor import Array, TensorInfo


def densified(values: Constant, positions: Array, info: TensorInfo) -> Constant:
    """A constant that is zero except at the flat `positions`, which hold `values`."""

    def spread() -> Array:
        dense = np.zeros(info.shape, info.dtype.numpy)
        dense.flat[positions] = values.value
        return dense

    return Constant(spread)
