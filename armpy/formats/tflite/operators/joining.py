"""Operators that make a tensor larger by joining others to it, or padding."""

from __future__ import annotations

from tflite import MirrorPadMode

from armpy import layers
from armpy.errors import ModelError
from armpy.formats.tflite.operators.elementwise import select_v2
from armpy.formats.tflite.operators.node import Node, integer_pairs
from armpy.formats.tflite.operators.table import operator
from armpy.network import Tensor
from armpy.tensor import DataType, TensorInfo

_MIRROR_MODES = {MirrorPadMode.REFLECT: "reflect", MirrorPadMode.SYMMETRIC: "symmetric"}


@operator("CONCATENATION")
def concatenation(node: Node, *inputs: Tensor, axis: int = 0) -> Tensor:
    return node.apply(layers.ConcatDescriptor(axis), *inputs)


@operator("PACK")
def pack(node: Node, *inputs: Tensor, axis: int = 0) -> Tensor:
    return node.apply(layers.StackDescriptor(axis), *inputs)


@operator("PAD", "PADV2")
def pad(node: Node, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    pairs = tuple(integer_pairs(paddings, "the padding", x.rank))
    x = x.labelled(node.output.quantization)  # LiteRT pads with the output's zero point
    if value is None or value.constant:
        real = 0 if value is None else value.reshape().decoded().value.item()
        return x.apply(layers.PadDescriptor(pairs, value=real))
    layer = layers.PadDescriptor(pairs)
    inside = node.network.fill(TensorInfo(x.shape, DataType.BOOLEAN), 1).apply(layer)
    return select_v2(node, inside, x.apply(layer), value.reshape())


@operator("MIRROR_PAD")
def mirror_pad(
    node: Node, x: Tensor, paddings: Tensor, *, mode: int = MirrorPadMode.REFLECT
) -> Tensor:
    if mode not in _MIRROR_MODES:
        raise ModelError(f"mode {mode} is neither REFLECT nor SYMMETRIC")
    pairs = tuple(integer_pairs(paddings, "the padding", x.rank))
    return x.apply(layers.PadDescriptor(pairs, _MIRROR_MODES[mode]))
