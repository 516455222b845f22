"""Reads weights of 4 and 2 bits, which are widened to 8."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto

from armpy.formats.common.packed_integers import packed_bytes, unpack
from armpy.formats.onnx.node_order import names_read
from armpy.formats.onnx.tensors import StoredTensor, read_tensor
from armpy.tensor import TensorInfo

#: The width, and the type that holds the values, by the name of each packed type.
_PACKED = {"INT4": (4, "int8"), "UINT4": (4, "uint8"), "INT2": (2, "int8"), "UINT2": (2, "uint8")}
_CODES = {code: _PACKED[name] for name, code in TensorProto.DataType.items() if name in _PACKED}


def only_dequantized(graph: onnx.GraphProto) -> set[str]:
    """The packed initializers that only DequantizeLinear reads.

    These can be widened to 8 bits, because that operator gives the same result for both widths.
    """
    packed = {each.name for each in graph.initializer if each.data_type in _CODES}
    others = (node for node in graph.node if node.op_type != "DequantizeLinear")
    return packed and packed.difference(*map(names_read, others))


def read_packed(proto: Any, model_path: Path | None) -> StoredTensor:
    bits, dtype = _CODES[proto.data_type]
    info = TensorInfo(proto.dims, dtype)
    raw = TensorProto()
    raw.CopyFrom(proto)
    raw.data_type, raw.dims[:] = TensorProto.UINT8, [packed_bytes(info.size, bits)]
    return StoredTensor.of(unpack(read_tensor(raw, model_path).constant.value, bits, info))
