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
    """Real values as `spec` stores them: rounded, with ties away from zero, and saturated.

    If `spec` is not quantised, the values only get its type.
    """
    if _checked(spec).quantization is None:
        return conform(values, spec.dtype, "the array")
    assert spec.quantization
    real = conform(values, DataType.FLOAT32, "the array")
    return run_layer(QuantizeDescriptor(spec.dtype, spec.quantization), real, backend="CpuRef")


def dequantize(values: Any, spec: TensorSpec | TensorInfo) -> Array:
    """The float32 values that stored ones stand for, or the same if `spec` is not quantised."""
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
