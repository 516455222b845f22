"""The LSTM layer, which expands to a product and a recurrence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

import attrs

from armpy.layers.elementwise.activation import ActivationDescriptor
from armpy.layers.recurrent.float_lstm import lstm_step
from armpy.layers.recurrent.integer_lstm import IntegerLstm, integer_form_problem, is_integer_form
from armpy.layers.recurrent.lstm_options import LstmOptions
from armpy.layers.recurrent.tracing import add_recurrence, input_shares
from armpy.network import Tensor
from armpy.network.descriptor import Infos
from armpy.tensor import Shape, TensorInfo

_Item = TypeVar("_Item", TensorInfo, "Tensor")


@attrs.frozen
class UnidirectionalSequenceLstmDescriptor(LstmOptions):
    """A long short-term memory, run over a sequence.

    The gates are stacked in the order input, forget, cell, output. Of these inputs, the last five
    are given only if their option is enabled:

    - `x`: (batch, steps, features), or (steps, batch, features) if `time_major`.
    - The output state (batch, outputs). Without a projection, there are as many outputs as units.
    - The cell state (batch, units).
    - The input weights `(gates * units, features)`.
    - The recurrent weights `(gates * units, outputs)`. Float weights may instead be the gates'
      diagonals `(gates * units,)`, and each unit then reads only its own output.
    - The bias `(gates * units,)`.
    - The peephole weights (gates - 1, units). The cell gate has none.
    - The layer norm weights (gates, units).
    - The projection weights (outputs, units).
    - The projection bias (outputs,).
    - The lengths (batch,). Past its length, a sequence keeps its state and gives zeros.

    The outputs are the last output state, the last cell state, and the output of every step, which
    is laid out as `x` is.

    The *integer form* computes in LiteRT's integer arithmetic, as Arm NN's QLstm does. It applies
    when `x`, the output state and the matrices are quantised int8, the biases are int32, and the
    rest is int16. The cell state's scale must then be a power of two, from `2**-15` to `2**-9`.
    Only `x` and the output state may have a zero point, and weights may have a scale for each row.
    A bias is in the scale of the sum that it is added to. Other quantised forms compute in float32.

    Attributes:
        cifg_enabled: Couple the input and forget gates. The input gate is left out of the weights,
            and is 1 less the forget gate.
        cifg_keeps_input: With `cifg_enabled`, leave out the forget gate instead.
        peephole_enabled: Let the gates read the cell state, through the peephole weights.
        layer_norm_enabled: Normalise each gate's sum, before the bias is added.
        projection_enabled: Multiply each step's output by the projection weights, and add the
            projection bias.
        lengths_enabled: Take the length of each sequence as the last input.
        time_major: The steps come before the batch, in `x` and in the last output.
        reverse: Go from the last step to the first. Each output stays at its input's step.
        clipping_thres_cell: A bound on the magnitude of the cell state. 0 means none.
        clipping_thres_proj: A bound on the magnitude of the projection. 0 means none.
        clipping_thres_gate: A bound on the magnitude of each gate's sum. 0 means none.
        activation_func: The activation of the cell gate. The default is tanh.
        gate_activation: The activation of the other gates. The default is the sigmoid.
        hidden_activation: The activation of the cell state, on its way to the output. None means
            `activation_func`.
        layer_norm_eps: What layer normalisation adds to the variance, except in the integer form.
        intermediate_scales: In the integer form, the scale of each gate's sum before its layer
            normalisation.
        hidden_state_scale: In the integer form, the scale of the output before its projection. 0
            means the quantisation of the output state.
        hidden_state_zero_point: The zero point that goes with `hidden_state_scale`.

    Raises:
        InvalidLayerError: If a bound is negative, or the inputs' number, shapes or types do not fit
            the options. The integer form also refuses other activations than the defaults, a bound
            on the gates, and quantisation that breaks the rules above.

    Examples:
        >>> x = np.ones((1, 5, 3), np.float32)  # five steps of three features
        >>> state = np.zeros((1, 2), np.float32)  # two units, and so eight rows of weights
        >>> weights = [np.ones(shape, np.float32) for shape in [(8, 3), (8, 2), (8,)]]
        >>> layer = armpy.layers.UnidirectionalSequenceLstmDescriptor()
        >>> outputs = armpy.run_layer(layer, x, state, state, *weights, backend="CpuRef")
        >>> [output.shape for output in outputs]
        [(1, 2), (1, 2), (1, 5, 2)]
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
        lstm = IntegerLstm(self, self._named([each.info for each in inputs]), self._given(inputs))
        hidden, cell, sequence = self._laid_out(lstm.build())
        like = (inputs[1], inputs[2], inputs[1])
        return [
            result.labelled(state.info.quantization).encoded(info)
            for result, state, info in zip((hidden, cell, sequence), like, outputs, strict=True)
        ]

    def expand_plain(self, inputs: Sequence[Tensor], outputs: Infos) -> Sequence[Tensor]:
        given = {
            name: each if name == "lengths" else each.cast(inputs[0].dtype)
            for name, each in self._given(inputs).items()
        }
        bias = None if self.layer_norm_enabled else given["bias"]
        results = add_recurrence(
            lstm_step(self, given),
            input_shares(given["x"], given["input weights"], bias),
            [given["output state"], given["cell state"]],
            [self.reverse],
            given.get("lengths"),
        )
        return self._laid_out(results)

    def _given(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        """The stored inputs by name, as a recurrence takes them.

        `x` has its steps first, and the states and weights get an axis for the one direction.
        """
        given = {name: each.stored() for name, each in self._named(inputs).items()}
        return {
            name: each if name in ("x", "lengths") else each.reshape(1, *each.shape)
            for name, each in (given | {"x": self._steps_first(given["x"])}).items()
        }

    def _laid_out(self, results: Sequence[Tensor]) -> list[Tensor]:
        """A recurrence's outputs as this layer gives them."""
        hidden, cell = (each.reshape(*each.shape[1:]) for each in results[:2])
        sequence = results[2].reshape(results[2].shape[0], *hidden.shape)
        return [hidden, cell, self._steps_first(sequence)]

    def _steps_first(self, x: Tensor) -> Tensor:
        """Swap the batch and the steps, unless `time_major`. A second call swaps them back."""
        return x if self.time_major else x.transpose(1, 0, 2)
