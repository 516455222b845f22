"""Optional values. To the operators that look inside one, any other value is simply present."""

from __future__ import annotations

from typing import Any

from armpy.formats.common.arguments import require
from armpy.formats.model import TensorSpec
from armpy.formats.onnx.registration import NodeContext, operator
from armpy.formats.onnx.subgraphs import as_value
from armpy.layers.control.sequences import container_of, content
from armpy.layers.control.values import OPTIONAL, Container, containers_of
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Tensor
from armpy.tensor import DataType


@operator("Optional", since=15)
def optional(node: NodeContext, x: Any = None, *, type: TensorSpec | None = None) -> Container:
    items = [] if x is None else [as_value(node.network, x)]
    like: Any = items[0] if items else type
    require(like is not None, "it has neither an input nor a type")
    require(OPTIONAL not in containers_of(like), "its value is optional already")
    return container_of(node.network, items, like.dtype, (OPTIONAL, *containers_of(like)))


@operator("OptionalHasElement", since=15)
def has_element(node: NodeContext, x: Any = None) -> Tensor:
    count = x.length if OPTIONAL in containers_of(x) else int(x is not None)
    return sizes_as_tensor(node.network, count, DataType.BOOLEAN)


@operator("OptionalGetElement", since=15)
def get_element(x: Any) -> Any:
    require(x is not None, "its input is missing")
    return content(x)
