"""Matrix products."""

from __future__ import annotations

from armpy.formats.onnx.operators.arguments import require
from armpy.formats.onnx.table import NodeContext, operator
from armpy.layers import BatchMatMulDescriptor
from armpy.network import Tensor


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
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
    if a.rank == 1:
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
    # A whole factor keeps an integer product out of floating point.
    return x * (int(factor) if factor.is_integer() and x.dtype.is_integer else factor)
