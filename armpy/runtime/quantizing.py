"""Converts between real values and the integers that a quantised model takes and gives."""

from __future__ import annotations

from typing import Any

from armpy.backend import run_layer
from armpy.backend.arrays import conform
from armpy.errors import InputError
from armpy.formats import TensorSpec
from armpy.layers import DequantizeDescriptor, QuantizeDescriptor
from armpy.tensor import Array, DataType, TensorInfo


def quantize(values: Any, spec: TensorSpec | TensorInfo) -> Array:
    """Convert real values to the integers that a quantised tensor stores.

    They are rounded, with ties away from zero, and saturated. If the tensor is not quantised, the
    values only get its type.

    Args:
        values: An array or a list of real values.
        spec: The tensor, usually one of `session.inputs`.

    Raises:
        InputError: `spec` is no `TensorSpec` or `TensorInfo`, or the values have the wrong type.
        InvalidLayerError: The quantisation is per axis, and does not fit the values' shape.

    Examples:
        >>> info = armpy.TensorInfo((3,), "uint8", armpy.Quantization(0.5, zero_point=10))
        >>> armpy.quantize([-1.0, 0.25, 500.0], info)
        array([  8,  11, 255], dtype=uint8)
    """
    if _checked(spec).quantization is None:
        return conform(values, spec.dtype, "the array")
    assert spec.quantization
    real = conform(values, DataType.FLOAT32, "the array")
    return run_layer(QuantizeDescriptor(spec.dtype, spec.quantization), real, backend="CpuRef")


def dequantize(values: Any, spec: TensorSpec | TensorInfo) -> Array:
    """Convert the integers that a quantised tensor stores to their real values.

    Args:
        values: An array or a list of stored values.
        spec: The tensor, usually one of `session.outputs`.

    Returns:
        The values as float32 or, if the tensor is not quantised, in the tensor's own type.

    Raises:
        InputError: `spec` is no `TensorSpec` or `TensorInfo`, or its type cannot hold the values.
        InvalidLayerError: The quantisation is per axis, and does not fit the values' shape.

    Examples:
        >>> info = armpy.TensorInfo((2,), "uint8", armpy.Quantization(0.5, zero_point=10))
        >>> armpy.dequantize([8, 11], info)
        array([-1. ,  0.5], dtype=float32)
    """
    stored = conform(values, _checked(spec).dtype, "the array")
    if spec.quantization is None:
        return stored
    info = TensorInfo(stored.shape, spec.dtype, spec.quantization)
    return run_layer(DequantizeDescriptor(), stored, backend="CpuRef", input_infos=[info])


def _checked(spec: object) -> TensorSpec | TensorInfo:
    if not isinstance(spec, TensorSpec | TensorInfo):
        raise InputError(
            f"a spec is one value of session.inputs or session.outputs, not {type(spec).__name__}"
        )
    return spec
