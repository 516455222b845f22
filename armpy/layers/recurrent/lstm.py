"""Layers that carry a state along a sequence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import attrs

from armpy.expressions import Symbol
from armpy.layers.control.unrolling import unroll
from armpy.layers.elementwise.activation import ActivationDescriptor
from armpy.layers.recurrent.integer_lstm import IntegerLstm, integer_form_problem, is_integer_form
from armpy.layers.recurrent.lstm_options import LstmOptions
from armpy.layers.recurrent.rnn import clipped
from armpy.layers.reductions.layer_normalization import LayerNormalizationDescriptor
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import Shape, TensorInfo

_Item = TypeVar("_Item", TensorInfo, "Tensor")


@attrs.frozen
class UnidirectionalSequenceLstmDescriptor(LstmOptions):
    """A long short-term memory, unrolled over a sequence.

    The gates are stacked in the order input, forget, cell, output. With `cifg_enabled` the input
    gate is left out, and is 1 - forget. The inputs, of which the last five come only if enabled:

    - x: (batch, steps, features), or (steps, batch, features) if `time_major`
    - output state (batch, outputs) and cell state (batch, units)
    - input weights (gates * units, features), recurrent weights (gates * units, outputs).
      Float recurrent weights may instead be the gates' diagonals (gates * units,): each unit then
      reads only its own output.
    - bias (gates * units,)
    - peephole weights (gates - 1, units): the cell gate has none
    - layer norm weights (gates, units)
    - projection weights (outputs, units) and projection bias (outputs,)
    - lengths (batch,): at later steps a sequence keeps its state and gives zeros

    The outputs are the last output state, the last cell state, and every step's output.

    With int8 `x`, output state and matrices, int32 biases, and int16 for the rest, the layer
    computes in LiteRT's integer arithmetic, as Arm NN's QLstm does. The cell's scale is then a
    power of two, and weights are symmetric and may have a scale per row. A bias is in the scale
    of the sum that it joins. Other quantised forms compute in float32.
    """

    input_counts = (6, 11)

    def _shapes(self, x: Shape, output_state: Shape, cell_state: Shape) -> dict[str, Shape]:
        """The name and shape of each input."""
        batch, units, gates = x[self.time_major], cell_state[1], len(self.gates)
        outputs = output_state[1] if self.projection_enabled else units
        listed = [
            ("x", x, True),
            ("output state", (batch, outputs), True),
            ("cell state", (batch, units), True),
            ("input weights", (gates * units, x[2]), True),
            ("recurrent weights", (gates * units, outputs), True),
            ("bias", (gates * units,), True),
            ("peephole weights", (gates - 1, units), self.peephole_enabled),
            ("layer norm weights", (gates, units), self.layer_norm_enabled),
            ("projection weights", (outputs, units), self.projection_enabled),
            ("projection bias", (outputs,), self.projection_enabled),
            ("lengths", (batch,), self.lengths_enabled),
        ]
        return {name: shape for name, shape, enabled in listed if enabled}

    def infer(self, inputs: Infos) -> list[TensorInfo]:
        x, hidden, cell = inputs[:3]
        if (x.rank, hidden.rank, cell.rank) != (3, 2, 2):
            raise self.error(f"x has rank 3 and the states rank 2, not {x}, {hidden} and {cell}")
        shapes = self._shapes(x.shape, hidden.shape, cell.shape)
        if len(inputs) != len(shapes):
            raise self.error(f"these options take {len(shapes)} inputs: {', '.join(shapes)}")
        if inputs[4].rank == 1 and inputs[4].dtype.is_float and hidden.shape == cell.shape:
            shapes["recurrent weights"] = shapes["bias"]
        for (name, shape), info in zip(shapes.items(), inputs, strict=True):
            if info.shape != shape:
                raise self.error(f"the {name} must have shape {shape}, not {info.shape}")
            if name != "lengths":
                self.require_real(info)
            elif not info.dtype.is_integer:
                raise self.error(f"the lengths are integers, not {info}")
        self.require_real(x, hidden, cell)
        if is_integer_form(named := self._named(inputs)):
            self._check_integer_form(named)
        sequence = hidden.with_shape((*x.shape[:2], hidden.shape[1]))
        return [hidden.with_shape(hidden.shape), cell.with_shape(cell.shape), sequence]

    def _named(self, inputs: Sequence[_Item]) -> dict[str, _Item]:
        return dict(zip(self._shapes(*(each.shape for each in inputs[:3])), inputs, strict=True))

    def _check_integer_form(self, infos: Mapping[str, TensorInfo]) -> None:
        if problem := integer_form_problem(infos):
            raise self.error(problem)
        tanh, sigmoid = ActivationDescriptor("tanh"), ActivationDescriptor("sigmoid")
        curves = (self.gate_activation, self.activation_func, self.hidden_activation or tanh)
        if curves != (sigmoid, tanh, tanh) or self.clipping_thres_gate:
            raise self.error("the integer form has only sigmoid and tanh, and no clip on its gates")
        if self.layer_norm_enabled and len(self.intermediate_scales) != len(self.gates):
            raise self.error("integer layer normalisation needs an intermediate scale per gate")
        if not (all(s > 0 for s in self.intermediate_scales) and self.hidden_state_scale >= 0):
            raise self.error("a scale must be positive")

    def expand(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor] | None:
        if not is_integer_form(self._named([each.info for each in inputs])):
            return super().expand(inputs, outputs)
        given = self._named([self._steps_first(inputs[0]), *inputs[1:]])
        hidden, cell, sequence = IntegerLstm(self, given).build()
        results = (hidden, cell, self._steps_first(sequence))
        return [result.encoded(info) for result, info in zip(results, outputs, strict=True)]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, hidden, cell = inputs[:3]
        given = {
            name: each if name == "lengths" else each.cast(x.dtype)
            for name, each in self._named(inputs).items()
        }
        driven = self._steps_first(x) @ given["input weights"].transpose(1, 0)
        driven = driven if self.layer_norm_enabled else driven + given["bias"]
        recurrent, rows = self._recurrence(given["recurrent weights"]), self.gate_rows(given)
        if self.projection_enabled:
            projection = given["projection weights"].transpose(1, 0)

        def step(row: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
            hidden, cell = self._step(recurrent(hidden) + row, cell, rows)
            if self.projection_enabled:
                hidden = (hidden @ projection).map(
                    lambda total, bias: clipped(total + bias, self.clipping_thres_proj),
                    given["projection bias"],
                )
            return [hidden, cell]

        *states, sequence = unroll(step, driven, [hidden, cell], self.reverse, given.get("lengths"))
        return [*states, self._steps_first(sequence)]

    def _recurrence(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        """The function that gives an output state's share of the gates' sums."""
        if weights.rank == 2:
            matrix = weights.transpose(1, 0)
            return lambda hidden: hidden @ matrix
        diagonals = weights.reshape(len(self.gates), weights.size // len(self.gates))
        return lambda hidden: (hidden[:, None] * diagonals).reshape(hidden.shape[0], weights.size)

    def _steps_first(self, x: Tensor) -> Tensor:
        """This is its own inverse."""
        return x if self.time_major else x.transpose(1, 0, 2)

    def _step(
        self, sums: Tensor, cell: Tensor, rows: Mapping[tuple[str, str], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The output before its projection, and the new cell state."""
        units = cell.shape[1]

        def argument(name: str, state: Tensor) -> Tensor:
            start = self.gates.index(name) * units
            value = sums[:, start : start + units]
            if ("peephole", name) in rows:
                value = value.map(lambda v, c, w: v + c * w, state, rows["peephole", name])
            if self.layer_norm_enabled:
                norm = LayerNormalizationDescriptor(self.layer_norm_eps)
                value = value.apply(norm, rows["gamma", name], rows["beta", name])
            return value

        def opened(name: str, value: Symbol) -> Symbol:
            activation = self.activation_func if name == "cell" else self.gate_activation
            return activation.formula(clipped(value, self.clipping_thres_gate))

        def update(old: Symbol, *arguments: Symbol) -> Symbol:
            admitted, forget, new = self.uncoupled([*map(opened, self.gates, arguments)])
            return clipped(forget * old + admitted * new, self.clipping_thres_cell)

        cell = cell.map(update, *(argument(name, cell) for name in self.gates[:-1]))
        squash = (self.hidden_activation or self.activation_func).formula
        hidden = argument("output", cell).map(lambda v, c: opened("output", v) * squash(c), cell)
        return hidden, cell
