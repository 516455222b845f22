"""Layers that carry a state along a sequence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from armpy.layers.activation import ActivationDescriptor
from armpy.layers.descriptor import Infos, RealValuedDescriptor
from armpy.layers.joining import ConcatDescriptor
from armpy.layers.normalization import LayerNormalizationDescriptor
from armpy.tensor import Shape, TensorInfo

if TYPE_CHECKING:
    from armpy.network import Tensor


@attrs.frozen
class UnidirectionalSequenceLstmDescriptor(RealValuedDescriptor):
    """A long short-term memory, unrolled over a sequence.

    The gates are stacked in the order input, forget, cell, output. With `cifg_enabled` the input
    gate is left out, and is 1 - forget. The inputs, of which the last five come only if enabled:

    - x: (batch, steps, features), or (steps, batch, features) if `time_major`
    - output state (batch, outputs) and cell state (batch, units)
    - input weights (gates * units, features), recurrent weights (gates * units, outputs)
    - bias (gates * units,)
    - peephole weights (gates - 1, units): the cell gate has none
    - layer norm weights (gates, units)
    - projection weights (outputs, units) and projection bias (outputs,)
    - lengths (batch,): at later steps a sequence keeps its state and gives zeros

    The outputs are the last output state, the last cell state, and every step's output.
    """

    input_counts = (6, 11)

    cifg_enabled: bool = False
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

    def validate(self) -> None:
        bounds = (self.clipping_thres_cell, self.clipping_thres_proj, self.clipping_thres_gate)
        if not all(bound >= 0 for bound in bounds):
            raise self.error("a clipping threshold cannot be negative")

    @property
    def _gates(self) -> tuple[str, ...]:
        return ("input", "forget", "cell", "output")[self.cifg_enabled :]

    def _shapes(self, x: Shape, output_state: Shape, cell_state: Shape) -> dict[str, Shape]:
        """The name and shape of each input."""
        batch, units, gates = x[self.time_major], cell_state[1], len(self._gates)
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
        for (name, shape), info in zip(shapes.items(), inputs, strict=True):
            if info.shape != shape:
                raise self.error(f"the {name} must have shape {shape}, not {info.shape}")
            if name != "lengths":
                self.require_real(info)
            elif not info.dtype.is_integer:
                raise self.error(f"the lengths are integers, not {info}")
        self.require_real(x, hidden, cell)
        sequence = hidden.with_shape((*x.shape[:2], hidden.shape[1]))
        return [hidden.with_shape(hidden.shape), cell.with_shape(cell.shape), sequence]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        x, hidden, cell = inputs[:3]
        given = {
            name: each if name == "lengths" else each.cast(x.dtype)
            for name, each in zip(
                self._shapes(x.shape, hidden.shape, cell.shape), inputs, strict=True
            )
        }
        order = (0, 1, 2) if self.time_major else (1, 0, 2)
        x = x.transpose(*order)
        steps, batch, _ = x.shape
        driven = x @ given["input weights"].transpose(1, 0)
        if not steps:
            return [hidden, cell, driven.reshape(*outputs[2].shape)]
        driven = driven if self.layer_norm_enabled else driven + given["bias"]
        recurrent = given["recurrent weights"].transpose(1, 0)
        projection = (
            given["projection weights"].transpose(1, 0) if self.projection_enabled else None
        )
        factors = self._gate_factors(given)
        results = {}
        for step in range(steps)[:: -1 if self.reverse else 1]:
            result, new_cell = self._step(hidden @ recurrent + driven[step], cell, factors)
            if projection is not None:
                projected = result @ projection + given["projection bias"]
                result = _clipped(projected, self.clipping_thres_proj)
            if self.lengths_enabled:
                live = given["lengths"].reshape(batch, 1) > step
                hidden, cell = _where(live, result, hidden), _where(live, new_cell, cell)
                result = live.map(lambda keep, value: np.where(keep, value, 0), result)
            else:
                hidden, cell = result, new_cell
            results[step] = result.reshape(1, *result.shape)
        first, *others = (results[step] for step in range(steps))
        return [hidden, cell, first.apply(ConcatDescriptor(0), *others).transpose(*order)]

    def _gate_factors(self, given: Mapping[str, Tensor]) -> dict[tuple[str, str], Tensor]:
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
            for at, gate in enumerate(g for g in self._gates if (kind, g) != ("peephole", "cell"))
        }

    def _step(
        self, sums: Tensor, cell: Tensor, factors: Mapping[tuple[str, str], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The output before its projection, and the new cell state."""
        units = cell.shape[1]

        def gate(name: str, state: Tensor) -> Tensor:
            start = self._gates.index(name) * units
            value = sums[:, start : start + units]
            if ("peephole", name) in factors:
                value = value + state * factors["peephole", name]
            if self.layer_norm_enabled:
                norm = LayerNormalizationDescriptor(self.layer_norm_eps)
                value = value.apply(norm, factors["gamma", name], factors["beta", name])
            activation = self.activation_func if name == "cell" else self.gate_activation
            return _clipped(value, self.clipping_thres_gate).apply(activation)

        forget = gate("forget", cell)
        admitted = 1 - forget if self.cifg_enabled else gate("input", cell)
        cell = _clipped(forget * cell + admitted * gate("cell", cell), self.clipping_thres_cell)
        return gate("output", cell) * cell.apply(
            self.hidden_activation or self.activation_func
        ), cell


def _clipped(x: Tensor, bound: float) -> Tensor:
    return x.map(lambda value: np.minimum(np.maximum(value, -bound), bound)) if bound else x


def _where(condition: Tensor, yes: Tensor, no: Tensor) -> Tensor:
    return condition.map(lambda keep, first, second: np.where(keep, first, second), yes, no)
