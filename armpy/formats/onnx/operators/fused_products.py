"""ONNX Runtime's products that include an activation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from armpy.formats.onnx.operators.convolution import conv
from armpy.formats.onnx.operators.linear_algebra import gemm
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import (
    NodeContext,
    find_operator,
    operator,
    with_attributes_of,
)
from armpy.network import Tensor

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
