"""Reads ONNX's types and stored tensors, from the file or from beside it."""

from __future__ import annotations

import attrs
import numpy as np
import onnx
from onnx import TensorProto

from armpy.errors import InvalidLayerError, ModelError, UnsupportedError
from armpy.formats.common.packed_integers import packed_bytes
from armpy.formats.common.sparse import densified
from armpy.formats.model import TensorSpec
from armpy.formats.onnx.external_data import ExternalData
from armpy.network import Constant
from armpy.tensor import Array, DataType, TensorInfo

_RENAMED = {
    DataType.FLOAT32: "float",
    DataType.FLOAT64: "double",
    DataType.FLOAT8_E8M0FNU: "float8e8m0",
    DataType.FLOAT6_E2M3FN: "float6e2m3",
    DataType.FLOAT6_E3M2FN: "float6e3m2",
    DataType.FLOAT4_E2M1FN: "float4e2m1",
}
#: Each type's name in ONNX's schemas.
TYPE_NAMES = {dtype: _RENAMED.get(dtype, dtype.value.replace("_", "")) for dtype in DataType}
#: An older `onnx` lacks some of the smallest types.
TYPE_CODES = {
    dtype: code
    for dtype, name in TYPE_NAMES.items()
    if (code := getattr(TensorProto, name.upper(), None))
}
_TYPES = {code: dtype for dtype, code in TYPE_CODES.items()}


@attrs.frozen
class StoredTensor:
    """A tensor of the file. Every network built from the model shares its one constant."""

    constant: Constant
    info: TensorInfo

    @classmethod
    def of(cls, values: Array) -> StoredTensor:
        return cls(Constant.of(values), TensorInfo(values.shape, values.dtype, constant=True))


def data_type(code: int) -> DataType:
    if code in _TYPES:
        return _TYPES[code]
    if code == TensorProto.UNDEFINED:
        raise ModelError("a tensor has no element type")
    known = code in TensorProto.DataType.values()
    raise UnsupportedError(f"type {TensorProto.DataType.Name(code).lower() if known else code}")


def read_spec(value: onnx.ValueInfoProto) -> TensorSpec:
    kind = value.type.WhichOneof("value")
    if kind is None or (kind == "tensor_type" and not value.type.tensor_type.elem_type):
        raise ModelError(f"{value.name!r} has no type")
    if kind != "tensor_type":
        raise UnsupportedError(f"type {kind.removesuffix('_type')}")
    declared = value.type.tensor_type
    # Exporters also write a free size as -1.
    sizes = tuple(
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or "?"
        for size in declared.shape.dim
    )
    return TensorSpec(sizes if declared.HasField("shape") else None, data_type(declared.elem_type))


def read_tensor(
    proto: TensorProto | onnx.SparseTensorProto, external: ExternalData
) -> StoredTensor:
    sparse = isinstance(proto, onnx.SparseTensorProto)
    try:
        return _sparse(proto, external) if sparse else _dense(proto, external)
    except (ValueError, IndexError, TypeError, InvalidLayerError) as error:
        raise ModelError(f"tensor {tensor_name(proto)!r} is damaged: {error}") from None


def tensor_name(proto: TensorProto | onnx.SparseTensorProto) -> str:
    return proto.name if isinstance(proto, TensorProto) else proto.values.name


def _dense(proto: TensorProto, external: ExternalData) -> StoredTensor:
    if not proto.data_type:
        raise ValueError("it has no element type")
    info = TensorInfo(proto.dims, data_type(proto.data_type))
    if proto.data_location != TensorProto.EXTERNAL:
        constant = Constant.of(_values(proto, info))
    else:
        content, offset = external.find(proto, info)
        if (bits := info.dtype.bits) == 6:  # these do not fill whole bytes
            data = content.peek(offset, packed_bytes(info.size, bits))
            inline = TensorProto(data_type=proto.data_type, dims=proto.dims, raw_data=data)
            constant = Constant.of(_values(inline, info))
        else:
            constant = content.constant(offset, info, bits if bits < 8 else 0)
    if info.dtype is DataType.BOOLEAN and info.rank:
        constant = Constant.of(constant.value.view(np.uint8) != 0)
    return StoredTensor(constant, attrs.evolve(info, constant=True))


def _values(proto: TensorProto, info: TensorInfo) -> Array:
    try:
        return onnx.numpy_helper.to_array(proto)
    except ValueError:
        raise ValueError(f"its data does not fit {info}") from None


def _sparse(proto: onnx.SparseTensorProto, external: ExternalData) -> StoredTensor:
    values, indices = (_dense(x, external).constant.value for x in (proto.values, proto.indices))
    info = TensorInfo(proto.dims, values.dtype, constant=True)
    rows, shape = (indices.T, info.shape) if indices.ndim == 2 else ([indices], (info.size,))
    positions = np.asarray(np.ravel_multi_index(tuple(rows), shape))
    if positions.shape != values.shape:
        raise ValueError("it does not have one index for each value")
    return StoredTensor(densified(Constant.of(values), positions, info), info)
