"""Operators that pass their input on at inference: Identity and optional values."""

from __future__ import annotations

from armpy.formats.onnx.registration import NodeContext, operator
from armpy.network import Tensor


@operator("OptionalHasElement", since=18)
def is_present(node: NodeContext, x: Tensor | None = None) -> Tensor:
    return node.network.add_constant(x is not None)


@operator("OptionalGetElement", since=18)
@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x
