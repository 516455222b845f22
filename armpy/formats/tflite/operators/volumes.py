"""Convolution and pooling over depth, height and width."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tflite import Padding

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.custom_options import flexbuffer_map
from armpy.formats.tflite.operators.dynamic_range import refuse_unsigned
from armpy.formats.tflite.operators.node import Node, integers, require_rank
from armpy.formats.tflite.operators.padding import spatial_padding
from armpy.formats.tflite.operators.products import product_operands
from armpy.formats.tflite.operators.table import operator
from armpy.formats.tflite.operators.transposed import transposed_geometry
from armpy.layers.products.transposed_convolution import TransposeConvolutionNdDescriptor
from armpy.network import Tensor

_ALGORITHMS = {"AveragePool3D": "average", "MaxPool3D": "max"}
_PADDINGS = {"SAME": Padding.SAME, "VALID": Padding.VALID}


def _steps(node: Node, x: Tensor, weights: Tensor) -> tuple[Any, Any]:
    """A convolution's stride and dilation."""
    require_rank(x, 5)
    require_rank(weights, 5)
    refuse_unsigned(x, weights)
    stride, dilation = (
        tuple(node.record.options.get(name.format(axis), 1) for axis in "dhw")
        for name in ("stride_{}", "dilation_{}_factor")
    )
    return stride, dilation


@operator("CONV_3D")
def conv_3d(
    node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None, *, padding: int
) -> Tensor:
    stride, dilation = _steps(node, x, weights)
    pads = spatial_padding(padding, x.shape[1:4], weights.shape[:3], stride, dilation)
    layer = layers.Convolution3dDescriptor(stride, pads, dilation)
    return node.apply(layer, *product_operands(x, weights.transpose(4, 0, 1, 2, 3), bias))


@operator("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    node: Node,
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    bias: Tensor | None = None,
    *,
    padding: int,
) -> Tensor:
    image = integers(shape, "the output shape", 5)[1:4]
    geometry = transposed_geometry(padding, x, image, weights.shape[:3], *_steps(node, x, weights))
    layer = TransposeConvolutionNdDescriptor(*geometry)
    return node.apply(layer, *product_operands(x, weights.transpose(3, 0, 1, 2, 4), bias))


@operator(*_ALGORITHMS, custom=flexbuffer_map)
def pool_3d(
    node: Node,
    x: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NDHWC",
) -> Tensor:
    require_rank(x, 5)
    if data_format != "NDHWC" or str(padding) not in _PADDINGS:
        raise ModelError(f"it takes NDHWC with SAME or VALID, not {data_format!r} with {padding!r}")
    window, stride = _spatial(ksize), _spatial(strides)
    pads = spatial_padding(_PADDINGS[padding], x.shape[1:4], window, stride, (1, 1, 1))
    layer = layers.Pooling3dDescriptor(_ALGORITHMS[node.record.kind], window, stride, pads)
    return node.apply(layer, x)


def _spatial(sizes: Sequence[int]) -> tuple[int, int, int]:
    match sizes:
        case [1, int(depth), int(height), int(width), 1]:
            return depth, height, width
    raise ModelError(f"{sizes!r} must be five integers, of which the first and last are 1")
