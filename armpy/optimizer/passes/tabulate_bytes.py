"""Replaces a costly function of one 8-bit tensor by a table of its 256 results.

A quantised activation is such a function, however many layers spell it out: dequantise, sigmoid,
multiply by the input, quantise.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armpy.backend import ILayerSupport, WorkloadInfo
from armpy.expressions import evaluate
from armpy.expressions.expression import FAMILIES, Family
from armpy.layers import ElementwiseDescriptor, GatherDescriptor, ReshapeDescriptor
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.sizes import same
from armpy.tensor import Array, DataType, TensorInfo

_BYTES = (DataType.INT8, DataType.UINT8)


class _Function(NamedTuple):
    """A tensor as a function of the elements of `source`, which has as many."""

    source: Tensor
    #: The result for each byte. Negative bytes come last, where Gather looks for them.
    values: Array
    #: Whether it has a step that costs more than a look-up. Others are better fused.
    is_costly: bool = False


def byte_table(layer: Layer) -> Array | None:
    """The table, if the layer looks bytes up in a constant that has an entry for each."""
    if not isinstance(layer.descriptor, GatherDescriptor) or layer.descriptor.batch_dims:
        return None
    table, indices = layer.inputs
    is_lookup = indices.dtype in _BYTES and same(table.shape, (256,))
    return table.constant.value if is_lookup and table.constant else None


def tabulate_bytes(network: Network, support: ILayerSupport) -> None:
    """Put tables wherever the backend looks them up directly."""
    functions: dict[Tensor, _Function] = {}

    def function_of(x: Tensor) -> _Function | None:
        if x in functions or x.dtype not in _BYTES or x.constant:
            return functions.get(x)
        return _Function(x, np.arange(256).astype(x.dtype.numpy))

    def can_look_up(function: _Function) -> bool:
        table = TensorInfo((256,), function.values.dtype, constant=True)
        infos = [table, TensorInfo(function.source.shape, function.source.dtype)]
        lookup = GatherDescriptor()
        return not support.why_not_direct(lookup, WorkloadInfo(infos, lookup.infer(infos)))

    def tabulate(layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        found = _composed(layer, [function_of(x) for x in layer.inputs])
        if found is None:
            return None
        [y] = layer.outputs
        is_new = isinstance(layer.descriptor, ElementwiseDescriptor | GatherDescriptor)
        if not (is_new and found.is_costly and y.dtype in _BYTES and can_look_up(found)):
            functions[y] = found
            return None
        result = network.to_tensor(found.values).take(found.source.stored()).reshape(*y.shape)
        result = result.labelled(y.info.quantization)
        functions[result] = found
        return [result]

    rewrite(network, tabulate)


def _composed(layer: Layer, inputs: Sequence[_Function | None]) -> _Function | None:
    """The layer's result as a function, given those of its inputs that are functions."""
    known = [each for each in inputs if each]
    if not known or any(each.source is not known[0].source for each in known):
        return None
    descriptor, source = layer.descriptor, known[0].source
    if isinstance(descriptor, ReshapeDescriptor):
        return known[0]
    if (table := byte_table(layer)) is not None:
        return _Function(source, table[known[0].values], is_costly=True)
    if not isinstance(descriptor, ElementwiseDescriptor):
        return None
    expression = descriptor.expression
    if expression.uses_index or expression.may_hold_sizes:
        return None
    if not same(layer.outputs[0].size, source.size):
        return None
    values = []
    for x, function in zip(layer.inputs, inputs, strict=True):
        if function:
            values.append(function.values)
        elif x.constant and same(x.size, 1):
            values.append(x.constant.value.reshape(()))
        else:
            return None
    results = evaluate(descriptor.typed_for([x.info for x in layer.inputs]), values)
    is_costly = any(each.is_costly for each in known) or any(
        FAMILIES[step.operation] is Family.REAL for step in expression.steps
    )
    return _Function(source, np.broadcast_to(results, 256), is_costly)
