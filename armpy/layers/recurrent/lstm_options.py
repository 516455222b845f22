"""The options of an LSTM, which its float form and its integer form both read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from armpy.expressions import Symbol
from armpy.layers.descriptor import RealValuedDescriptor
from armpy.layers.elementwise.activation import ActivationDescriptor
from armpy.network import Tensor


@attrs.frozen
class LstmOptions(RealValuedDescriptor):
    """The fields of `UnidirectionalSequenceLstmDescriptor`, whose docstring describes them."""

    cifg_enabled: bool = False
    cifg_keeps_input: bool = False
    peephole_enabled: bool = False
    layer_norm_enabled: bool = False
    projection_enabled: bool = False
    lengths_enabled: bool = False
    time_major: bool = False
    reverse: bool = False
    clipping_thres_cell: float = 0.0
    clipping_thres_proj: float = 0.0
    clipping_thres_gate: float = 0.0
    activation_func: ActivationDescriptor = attrs.Factory(lambda: ActivationDescriptor("tanh"))
    gate_activation: ActivationDescriptor = attrs.Factory(lambda: ActivationDescriptor("sigmoid"))
    hidden_activation: ActivationDescriptor | None = None
    layer_norm_eps: float = 1e-8
    intermediate_scales: tuple[float, ...] = ()
    hidden_state_scale: float = 0.0
    hidden_state_zero_point: int = 0

    def validate(self) -> None:
        bounds = (self.clipping_thres_cell, self.clipping_thres_proj, self.clipping_thres_gate)
        if not all(bound >= 0 for bound in bounds):
            raise self.error("a clipping threshold cannot be negative")

    @property
    def gates(self) -> tuple[str, ...]:
        """The names of the gates that have weights, in the order in which they are stacked."""
        coupled = ("input",) if self.cifg_keeps_input else ("forget",)
        return (*(coupled if self.cifg_enabled else ("input", "forget")), "cell", "output")

    def gate_rows(self, given: Mapping[str, Tensor]) -> dict[tuple[str, str], Tensor]:
        """Each gate's row of the peephole and layer norm weights, by (kind, gate).

        The weights have a first axis for the directions, and a row is (directions, 1, units).
        """
        stacked = {}
        if self.peephole_enabled:
            stacked["peephole"] = given["peephole weights"]
        if self.layer_norm_enabled:
            stacked["gamma"] = gamma = given["layer norm weights"]
            stacked["beta"] = given["bias"].reshape(*gamma.shape)
        return {
            (kind, gate): rows[:, at : at + 1]
            for kind, rows in stacked.items()
            for at, gate in enumerate(g for g in self.gates if (kind, g) != ("peephole", "cell"))
        }

    def uncoupled(self, gates: Sequence[Symbol], one: int = 1) -> Sequence[Symbol]:
        """The input, forget and cell gates, from those of them that the layer computes."""
        if not self.cifg_enabled:
            return gates
        first, new = gates
        return (first, one - first, new) if self.cifg_keeps_input else (one - first, first, new)
