"""Recurrence: a Python loop over the steps, each of which runs the step's layers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from armpy import Descriptor, TensorInfo, layers
from armpy.tensor import Array
from armpy_reference import elementwise, movement, products, reductions

_FUNCTIONS: dict[type[Descriptor], Callable[..., Array]] = {
    layers.BatchMatMulDescriptor: products.matrix_product,
    layers.ElementwiseDescriptor: elementwise.elementwise,
    layers.GatherDescriptor: movement.gather,
    layers.ReduceDescriptor: reductions.reduce,
}


def recurrence(
    layer: layers.RecurrenceDescriptor, output: TensorInfo, *inputs: Array
) -> tuple[Array, ...]:
    sequence, initial, weights, lengths = layer.split_inputs(inputs)
    steps, batch, directions, _ = sequence.shape
    infos = layer.step_infos([TensorInfo(x.shape, x.dtype) for x in inputs], batch)
    results = infos[1 + len(initial) + len(weights) :]
    states = [np.broadcast_to(x, (directions, batch, x.shape[2])) for x in initial]
    history, sides = np.empty((steps, *output.shape), output.dtype.numpy), np.arange(directions)
    for walked in range(steps):
        places = np.where(layer.reverse, steps - 1 - walked, walked)
        given = [sequence[places, :, sides], *states, *weights]
        values = layer.step_values(given, functools.partial(_compute, iter(results)))
        live = True if lengths is None else (places[:, None] < lengths)[..., None]
        pairs = zip(layer.updates, states, strict=True)
        states = [np.where(live, values[update], old) for update, old in pairs]
        history[places, sides] = np.where(live, states[0], layer.padding)
    return (*states, history)


def _compute(results: Iterator[TensorInfo], layer: Any, inputs: list[Array]) -> Sequence[Array]:
    """Run one layer of the step. `results` describes its outputs, and then the later layers'."""
    if isinstance(layer, layers.SplitDescriptor):
        ends = np.cumsum([next(results).shape[2] for _ in layer.sizes])
        return np.split(inputs[0], ends[:-1], axis=2)
    info = next(results)
    return [_FUNCTIONS[type(layer)](layer, info, *inputs).reshape(info.shape)]
