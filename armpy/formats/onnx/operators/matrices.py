"""Matrix products."""

from __future__ import annotations

from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.table import operator
from armpy.layers import BatchMatMulDescriptor
from armpy.network import Tensor


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    product = (a[None] if a.rank == 1 else a) @ (b[:, None] if b.rank == 1 else b)
    *batch, rows, columns = product.shape
    return product.reshape(*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1))


@operator("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require(a.rank == b.rank == 2, f"it multiplies matrices, not {a.info} and {b.info}")
    product = a.apply(BatchMatMulDescriptor(bool(transA), bool(transB)), b)
    result = _scaled(product, alpha)
    if c is not None and beta:
        result = result + _scaled(c, beta)
        require(result.shape == product.shape, f"{c.info} does not broadcast to {product.info}")
    return result.cast(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    # A whole factor keeps an integer product out of floating point.
    return (
        x
        if factor == 1
        else x * (int(factor) if factor.is_integer() and x.dtype.is_integer else factor)
    )
