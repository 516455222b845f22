"""Layers that carry a state along a sequence."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import attrs

from armpy.expressions import Symbol
from armpy.layers.activation import ActivationDescriptor
from armpy.layers.descriptor import Infos, RealValuedDescriptor
from armpy.layers.integer_lstm import IntegerLstm, integer_form_problem, is_integer_form
from armpy.layers.normalization import LayerNormalizationDescriptor
from armpy.layers.unrolling import clipped, unroll
from armpy.tensor import Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


_Item = TypeVar("_Item", TensorInfo, "Tensor")


@attrs.frozen
class UnidirectionalSequenceLstmDescriptor(RealValuedDescriptor):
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

    cifg_enabled: bool = False
    #: With `cifg_enabled`, leave out the forget gate instead, as 1 - input.
    cifg_keeps_input: bool = False
    peephole_enabled: bool = False
    layer_norm_enabled: bool = False
    projection_enabled: bool = False
    lengths_enabled: bool = False
    time_major: bool = False
    #: Go from the last step to the first. Each output stays at its input's step.
    reverse: bool = False
    #: Bounds on the magnitude of the cell state, the projection and the gates' sums; 0 is none.
    clipping_thres_cell: float = 0.0
    clipping_thres_proj: float = 0.0
    clipping_thres_gate: float = 0.0
    #: For the cell gate, and for the cell state unless `hidden_activation` is given.
    activation_func: ActivationDescriptor = attrs.Factory(lambda: ActivationDescriptor("tanh"))
    gate_activation: ActivationDescriptor = attrs.Factory(lambda: ActivationDescriptor("sigmoid"))
    hidden_activation: ActivationDescriptor | None = None
    layer_norm_eps: float = 1e-8
    #: Integer form: the scale of each gate's sum before its layer normalisation.
    intermediate_scales: tuple[float, ...] = ()
    #: Integer form: the quantisation of the output before its projection; 0 is the output state's.
    hidden_state_scale: float = 0.0
    hidden_state_zero_point: int = 0

    def validate(self) -> None:
        bounds = (self.clipping_thres_cell, self.clipping_thres_proj, self.clipping_thres_gate)
        if not all(bound >= 0 for bound in bounds):
            raise self.error("a clipping threshold cannot be negative")

    @property
    def gates(self) -> tuple[str, ...]:
        coupled = ("input",) if self.cifg_keeps_input else ("forget",)
        return (*(coupled if self.cifg_enabled else ("input", "forget")), "cell", "output")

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

    def gate_rows(self, given: Mapping[str, Tensor]) -> dict[tuple[str, str], Tensor]:
        """Each gate's row of the per-unit weights, cut out once for all steps."""
        stacked = {}
        if self.peephole_enabled:
            stacked["peephole"] = given["peephole weights"]
        if self.layer_norm_enabled:
            stacked["gamma"] = gamma = given["layer norm weights"]
            stacked["beta"] = given["bias"].reshape(*gamma.shape)
        return {
            (kind, gate): rows[at]
            for kind, rows in stacked.items()
            for at, gate in enumerate(g for g in self.gates if (kind, g) != ("peephole", "cell"))
        }

    def uncoupled(self, gates: Sequence[Symbol], one: int = 1) -> Sequence[Symbol]:
        """The input, forget and cell gates, from those of them that the layer computes."""
        if not self.cifg_enabled:
            return gates
        first, new = gates
        return (first, one - first, new) if self.cifg_keeps_input else (one - first, first, new)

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
