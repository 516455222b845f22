"""The LSTM in LiteRT's integer arithmetic: int8 activations and weights, and an int16 cell state.

A gate's sum is an int16 with 3 integer bits, and the gate's value is an int16 with none.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from armpy.expressions import Symbol, call
from armpy.layers.quantized.fixed_point import (
    multiplied_by_operand,
    rounding_shift,
    scaled,
    split_scale,
)
from armpy.layers.quantized.fixed_point_functions import inverse_root, inverse_root_exponent
from armpy.layers.quantized.gemmlowp_functions import ONE, sigmoid_table, tanh_table
from armpy.layers.quantized.scales import zero_of
from armpy.layers.recurrent.lstm_options import LstmOptions
from armpy.layers.recurrent.tracing import add_recurrence, clipped, split_gates
from armpy.network import Tensor
from armpy.network.primitives.gather import GatherDescriptor
from armpy.network.primitives.matmul import BatchMatMulDescriptor
from armpy.tensor import Array, DataType, TensorInfo

_GATE_BITS = 3
_TYPES = {
    "x": "int8",
    "output state": "int8",
    "cell state": "int16",
    "input weights": "int8",
    "recurrent weights": "int8",
    "bias": "int32",
    "peephole weights": "int16",
    "layer norm weights": "int16",
    "projection weights": "int8",
    "projection bias": "int32",
}


def is_integer_form(infos: Mapping[str, TensorInfo]) -> bool:
    """Whether the named inputs have the types that the integer arithmetic is made for."""
    return all(
        info.dtype == _TYPES[name] and info.quantization
        for name, info in infos.items()
        if name != "lengths"
    )


def integer_form_problem(infos: Mapping[str, TensorInfo]) -> str | None:
    """Why the quantisation of these inputs does not suit the integer arithmetic, or None."""
    for name, info in infos.items():
        if not (quantization := info.quantization):
            continue
        is_activation = name in ("x", "output state", "cell state")
        if info.is_per_axis and (is_activation or quantization.axis not in (0, -info.rank)):
            return f"the {name} cannot be quantised along axis {quantization.axis}"
        if name not in ("x", "output state") and np.any(quantization.zero_point):
            return f"the zero point of the {name} must be 0"
    bits = 15 + math.log2(_scales(infos["cell state"]))
    if abs(bits - round(bits)) > 1e-3 or not 0 <= round(bits) <= 6:
        return "the cell state's scale must be a power of two, from 2**-15 to 2**-9"
    return None


class IntegerLstm:
    """Adds the layers of one integer LSTM to the network of its inputs.

    `infos` describes the layer's inputs. `given` holds their stored values: `x` with its steps
    first, and the states and weights with a first axis for the one direction. A bias is taken to be
    in the scale of the sum that it is added to.
    """

    def __init__(
        self, layer: LstmOptions, infos: Mapping[str, TensorInfo], given: Mapping[str, Tensor]
    ) -> None:
        self._layer, self._infos, self._given = layer, infos, given
        self._network = network = given["x"].network
        units = infos["cell state"].shape[1]
        self._cell_bits = 15 + round(math.log2(self._scale("cell state")))
        self._sigmoid = network.add_constant(sigmoid_table())
        self._tanh = {b: network.add_constant(tanh_table(b)) for b in (_GATE_BITS, self._cell_bits)}
        self._state_zero = zero_of(self._infos["output state"])
        self._hidden_scale = np.float32(layer.hidden_state_scale or self._scale("output state"))
        self._hidden_zero = (
            layer.hidden_state_zero_point if layer.hidden_state_scale else self._state_zero
        )
        scales = layer.intermediate_scales if layer.layer_norm_enabled else ()
        self._sum_scales = np.array(
            scales or [2 ** (_GATE_BITS - 15)] * len(layer.gates), np.float32
        )
        self._column_scales = np.repeat(self._sum_scales, units)
        self._recurrent = self._given["recurrent weights"].transpose(0, 2, 1)
        self._recurrent_factors = self._gate_factors("recurrent weights", "output state")
        self._rows = layer.gate_rows(self._given)
        if layer.projection_enabled:
            self._projection = self._given["projection weights"].transpose(0, 2, 1)
            scale = self._scale("projection weights") * self._hidden_scale
            self._projection_factors = self._constants(scale / self._scale("output state"))

    def build(self) -> list[Tensor]:
        """The stored outputs of the recurrence."""
        given = self._given
        weights = given["input weights"][0].transpose(1, 0)
        sums = _product(given["x"], weights, zero_of(self._infos["x"]))
        sums = sums if self._layer.layer_norm_enabled else sums + given["bias"][0]
        driven = sums.map(
            lambda *operands: _saturated(multiplied_by_operand(*operands)),
            *self._gate_factors("input weights", "x"),
        )
        return add_recurrence(
            self._step,
            driven.reshape(*driven.shape[:2], 1, driven.shape[2]),
            [given["output state"], given["cell state"]],
            [self._layer.reverse],
            given.get("lengths"),
            padding=self._state_zero,
        )

    def _scale(self, name: str) -> Array:
        return _scales(self._infos[name])

    def _row_scale(self, name: str, row: int) -> Any:
        return np.broadcast_to(self._scale(name), self._infos[name].shape[:1])[row]

    def _constants(self, scales: Array) -> list[Tensor]:
        return [self._network.add_constant(each.reshape(1, 1, -1)) for each in split_scale(scales)]

    def _gate_factors(self, weights: str, source: str) -> list[Tensor]:
        """The multipliers and exponents that bring `source @ weights` to the gates' scales."""
        return self._constants(self._scale(weights) * self._scale(source) / self._column_scales)

    def _step(self, driven: Tensor, state: Tensor, cell: Tensor) -> list[Tensor]:
        layer = self._layer
        totals = _product(state, self._recurrent, self._state_zero).map(
            lambda total, base, *factors: _saturated(multiplied_by_operand(total, *factors) + base),
            driven,
            *self._recurrent_factors,
        )
        sums = dict(zip(layer.gates, split_gates(totals, len(layer.gates)), strict=True))
        gates = {name: self._gate(name, sums[name], cell) for name in layer.gates[:-1]}
        bound = int(
            np.minimum(np.float32(layer.clipping_thres_cell) / self._scale("cell state"), ONE)
        )

        def update(*operands: Symbol) -> Symbol:
            old, *opened = (each.cast(DataType.INT32) for each in operands)
            admitted, forget, new = layer.uncoupled(opened, ONE)
            added = rounding_shift(admitted * new, 14 + self._cell_bits)
            return clipped(_saturated(rounding_shift(forget * old, 14) + added), bound)

        cell = cell.map(update, *gates.values())
        scale = np.float32(2**-30 / float(self._hidden_scale))
        hidden = self._gate("output", sums["output"], cell).map(
            lambda gate, squashed: _saturated(
                scaled(gate.cast(DataType.INT32) * squashed, scale) + self._hidden_zero,
                DataType.INT8,
            ),
            self._tanh[self._cell_bits].apply(GatherDescriptor(), cell),
        )
        return [self._projected(hidden) if layer.projection_enabled else hidden, cell]

    def _projected(self, hidden: Tensor) -> Tensor:
        limit = np.float32(self._layer.clipping_thres_proj) / self._scale("output state")
        return _product(hidden, self._projection, self._hidden_zero).map(
            lambda total, bias, *factors: clipped(
                _saturated(
                    multiplied_by_operand(total + bias, *factors) + self._state_zero, DataType.INT8
                ),
                int(np.minimum(limit, 127)),
            ),
            self._given["projection bias"][:, None],
            *self._projection_factors,
        )

    def _gate(self, name: str, value: Tensor, cell: Tensor) -> Tensor:
        """One gate's value: its sum, then peephole, normalisation and activation."""
        at = self._layer.gates.index(name)
        if ("peephole", name) in self._rows:
            scale = self._row_scale("peephole weights", at - (name == "output"))
            factor = np.float32(2 ** (self._cell_bits - 15)) * scale / self._sum_scales[at]
            value = value.map(
                lambda base, state, weight: _saturated(
                    scaled(state.cast(DataType.INT32) * weight, factor) + base
                ),
                cell,
                self._rows["peephole", name],
            )
        if self._layer.layer_norm_enabled:
            scale = self._row_scale("layer norm weights", at)
            value = _normalized(value, self._rows["gamma", name], self._rows["beta", name], scale)
        table = self._tanh[_GATE_BITS] if name == "cell" else self._sigmoid
        return table.apply(GatherDescriptor(), value)


def _scales(info: TensorInfo) -> Any:
    assert info.quantization
    return np.asarray(info.quantization.scale, np.float32)


def _product(x: Tensor, weights: Tensor, zero_point: int) -> Tensor:
    return x.apply(BatchMatMulDescriptor(zero_points=(zero_point, 0)), weights)


def _saturated(x: Symbol, dtype: DataType = DataType.INT16) -> Symbol:
    return call("clip", x, *dtype.limits).cast(dtype)


def _normalized(x: Tensor, gamma: Tensor, beta: Tensor, scale: Any) -> Tensor:
    """Layer normalisation. The mean is kept with 10 fractional bits, and the result has 12."""
    units, least = max(x.shape[-1], 1), max(1, int(np.float32(10_000) * scale))
    wide = x.cast(DataType.INT64)
    mean = wide.sum(-1, True).map(lambda total: total * 1024 / units)

    def variance_of(squares: Symbol, mean: Symbol) -> Symbol:
        value = ((squares * (2**20 // units) - mean * mean) / 2**20).cast(DataType.INT32)
        return call("where", value < 1, least, value)

    variance = (wide * wide).sum(-1, True).map(variance_of, mean)

    def normalize(
        x: Symbol, mean: Symbol, inverse: Symbol, exponent: Symbol, gamma: Symbol, beta: Symbol
    ) -> Symbol:
        value = (
            multiplied_by_operand(x.cast(DataType.INT32) * 1024 - mean, inverse, exponent) * gamma
            + beta
        )
        return _saturated(scaled(rounding_shift(value, 9), scale * 2**12))

    inverse, exponent = variance.map(inverse_root), variance.map(inverse_root_exponent)
    return x.map(normalize, mean, inverse, exponent, gamma, beta)
