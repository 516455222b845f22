"""Reads tensors: their types, quantisation and constant values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from armpy.errors import InvalidLayerError, ModelError
from armpy.formats.sparse import densified
from armpy.formats.tflite.flatbuffer import entry, member_names, numbers
from armpy.formats.tflite.records import TensorRecord
from armpy.formats.tflite.sparsity import sparse_positions
from armpy.network import Constant
from armpy.tensor import Array, DataType, Quantization, TensorInfo

#: Stands in for a scale of zero, which converters give to channels that are all zeros.
SMALLEST_SCALE = float(np.finfo(np.float32).tiny)


def read_tensor(tensor: Any, name: str, buffers: Sequence[memoryview]) -> TensorRecord:
    type_name = member_names(tflite.TensorType).get(tensor.Type(), f"type {tensor.Type()}").lower()
    data = entry(buffers, tensor.Buffer(), "buffer") if tensor.Buffer() else memoryview(b"")
    packed = type_name == "int4" and len(data) > 0
    if type_name == "resource":  # a variable's handle, which is a number here
        return TensorRecord(name, TensorInfo((), DataType.INT32), ())
    if not (packed or type_name in list(DataType)):
        return TensorRecord(name, TensorInfo(()), (), unsupported=f"{type_name} tensors")

    shape, dtype = numbers(tensor, "Shape"), DataType("int8" if packed else type_name)
    try:
        info = TensorInfo(shape, dtype, _quantization(tensor.Quantization(), dtype, len(shape)))
    except InvalidLayerError as error:
        raise ModelError(f"tensor {name!r}: {error}") from None
    signature = numbers(tensor, "ShapeSignature")
    if len(signature) != len(shape):
        signature = shape

    constant = None
    if sparsity := tensor.Sparsity():
        positions = sparse_positions(sparsity, info, name, 2 * len(data))
        values = _constant(name, data, TensorInfo(positions.shape, dtype), packed)
        constant = densified(values, positions, info)
    elif (data or not info.size) and not tensor.IsVariable():
        constant = _constant(name, data, info, packed)
    return TensorRecord(name, info, tuple(signature), constant, tensor.IsVariable())


def _quantization(parameters: Any, dtype: DataType, rank: int) -> Quantization | None:
    scales = numbers(parameters, "Scale") if parameters and dtype.is_integer else []
    if not any(scales):
        return None
    zero_points = numbers(parameters, "ZeroPoint") or [0]
    zero_point = zero_points[0] if len(set(zero_points)) == 1 else zero_points
    if len(scales) == 1:
        return Quantization(scales[0], zero_point)
    # Older converters give a depthwise convolution's bias the axis of its weights.
    axis = 0 if rank == 1 else parameters.QuantizedDimension()
    return Quantization([scale or SMALLEST_SCALE for scale in scales], zero_point, axis)


def _constant(name: str, data: memoryview, info: TensorInfo, packed: bool) -> Constant:
    """The values stay in the file's bytes, unless they are misaligned or two to a byte."""
    needed = (info.size + 1) // 2 if packed else info.nbytes
    if len(data) < needed:
        raise ModelError(f"tensor {name!r} is {info}, but its buffer has {len(data)} bytes")
    raw = np.frombuffer(data, np.uint8, needed)
    if not packed:
        return Constant.of(np.require(raw.view(info.dtype.numpy), None, "A").reshape(info.shape))

    def unpack() -> Array:
        nibbles = np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4
        return nibbles.ravel()[: info.size].reshape(info.shape)

    return Constant(unpack)
