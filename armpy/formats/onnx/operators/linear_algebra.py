"""Matrix products, and the other operators on matrices."""

from __future__ import annotations

import math

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import require, single
from armpy.formats.common.dequantized_weights import block_weights_of
from armpy.formats.common.shapes import coordinates
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.layers import ArgMinMaxDescriptor, BatchMatMulDescriptor, GatherDescriptor
from armpy.network import Tensor
from armpy.tensor import TensorInfo


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype is b.dtype and (weights := block_weights_of(b, transposed=True)):
        return weights.product(a)
    product = (a[None] if a.rank == 1 else a) @ (b[:, None] if b.rank == 1 else b)
    *batch, rows, columns = product.shape
    return product.reshape(*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1))


@operator("Gemm", since=7)
def gemm(
    node: NodeContext,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    fits = b.rank == 2 and (a.rank == 2 if node.opset < 29 else a.rank > 0)
    require(fits, f"it cannot multiply {a.info} and {b.info}")
    if a.dtype is b.dtype and not transA and (weights := block_weights_of(b, not transB)):
        product = weights.product(a)
    elif a.rank == 1:
        product = a[None].apply(BatchMatMulDescriptor(transpose_y=bool(transB)), b)[0]
    else:
        product = a.apply(BatchMatMulDescriptor(bool(transA), bool(transB)), b)
    result = _scaled(product, alpha)
    if c is not None and beta:
        result = result + _scaled(c, beta)
        require(result.shape == product.shape, f"{c.info} does not broadcast to {product.info}")
    return result.cast(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    # Multiplying integers by a float would make them floats, which lose digits.
    return x * (int(factor) if factor.is_integer() and x.dtype.is_integer else factor)


@operator("Det")
def determinant(x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, one group of layers for each column."""
    require(x.rank > 1 and x.shape[-1] == x.shape[-2], f"{x.info} does not hold square matrices")
    count = math.prod(x.shape[:-2])
    rest = x.decoded().reshape(count, *x.shape[-2:])
    result = x.network.fill(TensorInfo((count, 1), rest.dtype), 1)
    for size in range(x.shape[-1], 0, -1):
        best = abs(rest[:, :, 0]).apply(ArgMinMaxDescriptor("max", 1, True))
        order = best.map(
            lambda at, row: np.where(row == 0, at, np.where(row == at, 0, row)), np.arange(size)
        )
        rest = rest.apply(GatherDescriptor(1, 1), order)
        result = result.map(lambda r, p, at: r * np.where(at == 0, p, -p), rest[:, 0, :1], best)
        factors = rest[:, 1:, :1].map(lambda v, p: np.where(p == 0, 0, v / p), rest[:, :1, :1])
        rest = rest[:, 1:, 1:] - factors * rest[:, :1, 1:]
    return result.reshape(*x.shape[:-2]).cast(x.dtype)


@operator("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    require(x.rank > 1, f"the input holds matrices, unlike {x.info}")
    rows, columns = coordinates(x, -2), coordinates(x, -1)
    limit = sum(x.shape[-2:])  # a comparison in int32 must not wrap a huge k
    edge = 0 if k is None else single(k).map(lambda at: np.clip(at, -limit, limit))
    diagonal = columns - rows
    kept = diagonal >= edge if upper else diagonal <= edge
    return kept.apply(layers.WhereDescriptor(), x, np.zeros((), x.dtype.numpy))
