"""Operators that pass their input on at inference: Identity, Dropout and optional values."""

from __future__ import annotations

from armpy.errors import UnsupportedError
from armpy.formats.common.arguments import scalar
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo


@operator("OptionalHasElement", since=18)
def is_present(node: NodeContext, x: Tensor | None = None) -> Tensor:
    return node.network.add_constant(x is not None)


@operator("OptionalGetElement", since=18)
@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


@operator("Dropout", since=7)
def dropout_7(node: NodeContext, x: Tensor, *, ratio: float = 0.5) -> list[Tensor]:
    """Inference drops nothing, whatever the ratio."""
    mask = TensorInfo(x.shape, x.dtype if node.opset < 10 else DataType.BOOLEAN)
    return [x] if node.wants_only_first else [x, node.network.fill(mask, 1)]


@operator("Dropout", since=12)
def dropout(
    node: NodeContext,
    x: Tensor,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
    *,
    seed: int = 0,
) -> list[Tensor]:
    if training is not None and scalar(training) and (ratio is None or scalar(ratio)):
        raise UnsupportedError("training mode draws random numbers")
    return dropout_7(node, x)
