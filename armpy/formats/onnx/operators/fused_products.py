"""ONNX Runtime's products that include an activation, or the unpacking of their weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import require
from armpy.formats.common.packed_integers import packed_bytes, split_bytes
from armpy.formats.onnx.operators.convolution import conv
from armpy.formats.onnx.operators.linear_algebra import gemm, matmul
from armpy.formats.onnx.operators.quantization import FLOAT, MICROSOFT
from armpy.formats.onnx.registration import (
    NodeContext,
    find_operator,
    operator,
    with_attributes_of,
)
from armpy.network import Tensor
from armpy.tensor import DataType

_Activation = Literal[
    "", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid",
    "Softplus", "Softsign", "Tanh", "ThresholdedRelu",
]  # fmt: skip


def _activated(x: Tensor, name: str, parameters: Mapping[str, float] | Sequence[float]) -> Tensor:
    """Apply an activation by its ONNX name, with parameters given by name or in order.

    It is looked up in opset 10, where every parameter, even Clip's, is an attribute.
    """
    if not (found := find_operator("", name, 10)):
        return x
    names = found.keyword_types
    given = (
        parameters.items()
        if isinstance(parameters, Mapping)
        else zip(names, parameters, strict=False)
    )
    return found.function(x, **{key: value for key, value in given if key in names})


@operator("FusedConv", domain=MICROSOFT)
@with_attributes_of(conv)
def fused_conv(
    x: Tensor, weights: Tensor, bias: Tensor | None = None, residual: Tensor | None = None,
    *, activation: _Activation = "", activation_params: Sequence[float] = (), **attributes: Any,
) -> Tensor:  # fmt: skip
    result = conv(x, weights, bias, **attributes)
    result = result if residual is None else result + residual
    return _activated(result, activation, activation_params)


@operator("FusedGemm", domain=MICROSOFT)
@with_attributes_of(gemm)
def fused_gemm(
    node: NodeContext, a: Tensor, b: Tensor, c: Tensor | None = None,
    *, activation: _Activation = "", activation_alpha: float | None = None,
    activation_beta: float | None = None, activation_gamma: float | None = None, **attributes: Any,
) -> Tensor:  # fmt: skip
    named = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    given = {name: value for name, value in named.items() if value is not None}
    return _activated(gemm(node, a, b, c, **attributes), activation, given)


@operator("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    a: Tensor, b: Tensor, scales: Tensor, zeros: Tensor | None = None,
    groups: Tensor | None = None, bias: Tensor | None = None,
    *, K: int, N: int, block_size: int, bits: Literal[2, 4, 8] = 4, accuracy_level: int = 0,
) -> Tensor:  # fmt: skip
    """The weights become floats, which is at least as exact as any `accuracy_level` asks."""
    if groups is not None:
        raise UnsupportedError("it cannot take an index of groups")
    require(min(K, N, block_size) > 0, "K, N or block_size is below 1")
    blocks = -(-K // block_size)
    steps = _unpacked(b, N, blocks * block_size, bits).reshape(N, blocks, block_size).cast(FLOAT)
    if zeros is None:
        steps = steps - 2 ** (bits - 1)
    else:
        zeros = zeros if zeros.dtype.is_float else _unpacked(zeros, N, blocks, bits)
        steps = steps - zeros.reshape(N, blocks, 1).cast(FLOAT)
    weights = (steps * scales.reshape(N, blocks, 1)).cast(a.dtype).reshape(N, -1)[:, :K]
    result = matmul(a, weights.transpose(1, 0))
    return result if bias is None else result + bias


def _unpacked(packed: Tensor, rows: int, count: int, bits: int) -> Tensor:
    """A uint8 matrix of `rows` by `count`. In `packed`, each row starts at a new byte."""
    require(
        packed.dtype is DataType.UINT8 and packed.size == rows * packed_bytes(count, bits),
        f"{packed.info} does not hold {rows} rows of {count} values of {bits} bits",
    )
    return split_bytes(packed.reshape(rows, -1), bits).reshape(rows, -1)[:, :count]
