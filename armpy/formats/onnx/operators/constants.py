"""Operators that make a tensor from numbers and sizes alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from armpy.formats.common.arguments import require, scalar
from armpy.formats.common.ranges import number_range
from armpy.formats.common.shapes import shape_argument
from armpy.formats.onnx.registration import Ints, NodeContext, operator
from armpy.layers import ElementwiseDescriptor
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo


@operator("Constant")
def constant(
    node: NodeContext,
    *,
    value: Tensor | None = None,
    sparse_value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
) -> Tensor:
    given = [
        *(each for each in (value, sparse_value) if each is not None),
        *(np.array(each, np.float32) for each in (value_float, value_floats) if each is not None),
        *(np.array(each, np.int64) for each in (value_int, value_ints) if each is not None),
    ]
    require(len(given) == 1, f"it takes one value attribute, not {len(given)}")
    return node.network.to_tensor(given[0])


@operator("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    dtype, number = (DataType.FLOAT32, 0) if value is None else (value.dtype, scalar(value))
    return shape.network.fill(TensorInfo(shape_argument(shape), dtype), number)


@operator("Range")
def range_(
    start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: DataType | None = None
) -> Tensor:
    working = (stash_type or DataType.FLOAT32) if start.dtype.is_half else start.dtype
    return number_range(
        start, limit, delta, working=working, counting=DataType.FLOAT64, may_lead_away=True
    )


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: DataType | None = None, k: int = 0) -> Tensor:
    require(x.rank == 2, f"the input has rank 2, not {x.info}")
    width = x.shape[1]
    eye = ElementwiseDescriptor(
        lambda index: index % width - index // width == k, x.shape, dtype or x.dtype
    )
    return x.network.add_layer(eye)[0]
