"""Works out, while a model is imported, the small tensors that need no run to be known."""

from __future__ import annotations

from collections.abc import Mapping

from armpy.backend.single_layer import fold_layer
from armpy.network import Layer, Tensor
from armpy.network.constant_folding import can_fold
from armpy.network.driven import MOST_READ_VALUES, DrivenDescriptor
from armpy.sizes import example
from armpy.tensor import Array


def foresee(given: Mapping[str, Array], tensor: Tensor) -> Array | None:
    """A tensor's values in the example, if they follow from sizes, constants and `given` inputs."""
    network = tensor.network
    values = {network.inputs[name]: array for name, array in given.items()}
    needed: set[Layer] = set()
    pending = [tensor]
    while pending:
        if (each := pending.pop()).constant or each in values or each.producer in needed:
            continue
        layer = each.producer
        if not layer or isinstance(layer.descriptor, DrivenDescriptor):
            return None
        if example(each.size) > MOST_READ_VALUES:
            return None
        needed.add(layer)
        pending += layer.inputs
    for layer in filter(needed.__contains__, network.layers):
        infos = [[each.info for each in ends] for ends in (layer.inputs, layer.outputs)]
        descriptor, (inputs, outputs) = example(layer.descriptor), example(infos)
        if not can_fold(descriptor, inputs, outputs):
            return None
        operands = [each.value if each.constant else values[each] for each in layer.inputs]
        results = fold_layer(descriptor, inputs, outputs, operands)
        values.update(zip(layer.outputs, results, strict=True))
    return tensor.value if tensor.constant else values[tensor]
