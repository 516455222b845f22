"""Reads weights of 4 and 2 bits, which are widened to 8."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from armpy.formats.onnx.ordering import names_read
from armpy.formats.onnx.tensors import StoredTensor, read_tensor
from armpy.tensor import TensorInfo

#: The width, and the type that holds the values, by the name of each packed type.
_PACKED = {"INT4": (4, "int8"), "UINT4": (4, "uint8"), "INT2": (2, "int8"), "UINT2": (2, "uint8")}
_CODES = {code: _PACKED[name] for name, code in TensorProto.DataType.items() if name in _PACKED}


def only_dequantized(graph: onnx.GraphProto) -> set[str]:
    """The packed initializers that only DequantizeLinear reads: it cannot tell the difference."""
    packed = {each.name for each in graph.initializer if each.data_type in _CODES}
    others = (node for node in graph.node if node.op_type != "DequantizeLinear")
    return packed and packed.difference(*map(names_read, others))


def read_packed(proto: Any, folder: Path | None) -> StoredTensor:
    (width, dtype), info = _CODES[proto.data_type], TensorInfo(proto.dims)
    raw = TensorProto()
    raw.CopyFrom(proto)
    raw.data_type, raw.dims[:] = TensorProto.UINT8, [-(-info.size * width // 8)]
    content = read_tensor(raw, folder).constant.value
    # A field goes to the top of its byte, so that the shift down extends its sign.
    raised = content[:, None] << np.arange(8 - width, -1, -width, dtype=np.uint8)
    values = raised.view(dtype) >> (8 - width)
    return StoredTensor.of(values.ravel()[: info.size].reshape(info.shape))
