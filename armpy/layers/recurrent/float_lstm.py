"""The step of an LSTM in floating point."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from armpy.expressions import Symbol
from armpy.layers.recurrent.lstm_options import LstmOptions
from armpy.layers.recurrent.tracing import StepFunction, clipped, split_gates
from armpy.network import Tensor


def lstm_step(
    layer: LstmOptions,
    given: Mapping[str, Tensor],
    product: Callable[[Tensor], Tensor] | None = None,
) -> StepFunction:
    """The step that takes the input's share of the gates, the output state and the cell state.

    `given` holds the layer's weights by name, each with a first axis for the directions. `product`
    gives the output state's share of the gates, in place of the recurrent weights.
    """
    count, rows = len(layer.gates), layer.gate_rows(given)

    def gate_sums(driven: Tensor, hidden: Tensor) -> list[Tensor]:
        if product:
            return split_gates(product(hidden) + driven, count)
        weights = given["recurrent weights"]
        if weights.rank == 3:
            return split_gates(hidden @ weights.transpose(0, 2, 1) + driven, count)
        pairs = zip(split_gates(weights[:, None], count), split_gates(driven, count), strict=True)
        return [hidden.map(lambda h, diagonal, base: h * diagonal + base, *each) for each in pairs]

    def opened(name: str, value: Symbol) -> Symbol:
        activation = layer.activation_func if name == "cell" else layer.gate_activation
        return activation.formula(clipped(value, layer.clipping_thres_gate))

    def update(old: Symbol, *arguments: Symbol) -> Symbol:
        admitted, forget, new = layer.uncoupled([*map(opened, layer.gates, arguments)])
        return clipped(forget * old + admitted * new, layer.clipping_thres_cell)

    def step(driven: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        sums = dict(zip(layer.gates, gate_sums(driven, hidden), strict=True))

        def argument(name: str, state: Tensor) -> Tensor:
            value = sums[name]
            if ("peephole", name) in rows:
                value = value.map(lambda v, c, w: v + c * w, state, rows["peephole", name])
            if layer.layer_norm_enabled:
                factors = rows["gamma", name], rows["beta", name]
                value = _normalized(value, *factors, layer.layer_norm_eps)
            return value

        cell = cell.map(update, *(argument(name, cell) for name in layer.gates[:-1]))
        squash = (layer.hidden_activation or layer.activation_func).formula
        hidden = argument("output", cell).map(lambda v, c: opened("output", v) * squash(c), cell)
        if layer.projection_enabled:
            hidden = (hidden @ given["projection weights"].transpose(0, 2, 1)).map(
                lambda total, bias: clipped(total + bias, layer.clipping_thres_proj),
                given["projection bias"][:, None],
            )
        return [hidden, cell]

    return step


def _normalized(x: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> Tensor:
    units = x.shape[-1]
    centred = x.map(lambda value, total: value - total / units, x.sum(-1, True))
    scale = (centred * centred).sum(-1, True).map(lambda total: 1 / np.sqrt(total / units + eps))
    return centred.map(lambda value, scale, a, b: value * scale * a + b, scale, gamma, beta)
