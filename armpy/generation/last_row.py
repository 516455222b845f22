"""Computes a decoder's logits for its last position alone."""

from __future__ import annotations

from armpy import layers
from armpy.network import Layer, Tensor
from armpy.sizes import same

_NAMED_ELEMENTWISE = (
    layers.ActivationDescriptor,
    layers.CastDescriptor,
    layers.ElementwiseBinaryDescriptor,
    layers.ElementwiseUnaryDescriptor,
)


def last_row(logits: Tensor) -> Tensor:
    """The last vector along the last axis.

    The layers at the end that treat each row by itself are repeated on that one row. The product
    with the vocabulary is among them, which is up to a third of a small model's work.
    """
    layer = logits.producer
    if layer is None or (at := _row_input(layer)) is None:
        width = logits.shape[-1]
        return logits.reshape(logits.size // width, width)[-1]
    row = last_row(layer.inputs[at])
    if isinstance(layer.descriptor, layers.ReshapeDescriptor):
        return row
    inputs = [row[None] if each is layer.inputs[at] else each for each in layer.inputs]
    [result] = logits.network.add_layer(layer.descriptor, *inputs, name=layer.name)
    return result.reshape(result.size)


def _row_input(layer: Layer) -> int | None:
    """The one input whose rows become the output's, each by itself, if the layer has such."""
    varying = [at for at, each in enumerate(layer.inputs) if not each.constant]
    if len(varying) != 1 or any(x.info.quantization for x in (*layer.inputs, *layer.outputs)):
        return None
    [at], y = varying, layer.outputs[0]
    x, others = layer.inputs[at], [each for each in layer.inputs if each.constant]
    match layer.descriptor:
        case layers.ReshapeDescriptor():
            return at if same(x.shape[-1:], y.shape[-1:]) else None
        case layers.BatchMatMulDescriptor(transpose_x=False):
            return at if at == 0 and others[0].rank == 2 else None
        case layers.BlockQuantizedMatMulDescriptor():
            return at if at == 0 else None
        case layers.ElementwiseDescriptor(expression, shape):
            if shape or any(step.operation == "index" for step in expression.steps):
                return None
        case descriptor if not isinstance(descriptor, _NAMED_ELEMENTWISE):
            return None
    return at if same(x.shape, y.shape) and all(each.rank <= 1 for each in others) else None
