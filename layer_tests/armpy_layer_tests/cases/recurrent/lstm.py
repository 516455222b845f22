"""UnidirectionalSequenceLstm."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from armpy.layers import ActivationDescriptor
from armpy.layers import UnidirectionalSequenceLstmDescriptor as Lstm
from armpy.tensor import Array, Quantization
from armpy_layer_tests.case import LayerCase
from armpy_layer_tests.operands import (
    FLOATS,
    QINT8,
    ElementType,
    Operand,
    TypeLike,
    literal,
    random,
)
from armpy_layer_tests.scenarios import invalid

_FEATURES, _UNITS, _PROJECTED = 4, 5, 3
_OPTIONS: dict[str, dict[str, Any]] = {
    "time-major": {"time_major": True},
    "cifg": {"cifg_enabled": True},
    "peephole": {"peephole_enabled": True},
    "projection": {"projection_enabled": True, "clipping_thres_proj": 0.4},
    "layer-norm": {"layer_norm_enabled": True},
    "clipping": {"clipping_thres_cell": 0.5, "clipping_thres_gate": 0.8},
    "reverse-with-lengths": {"reverse": True, "lengths_enabled": True},
}


def cases() -> Iterator[LayerCase]:
    for kind in (*FLOATS, QINT8):
        yield _case("plain", Lstm(), kind)
    for name, fields in _OPTIONS.items():
        yield _case(name, Lstm(**fields))
    yield _case("everything", Lstm(**{k: v for each in _OPTIONS.values() for k, v in each.items()}))
    yield _case("relu-output", Lstm(hidden_activation=ActivationDescriptor("relu")))
    yield _case("quantised-weights", Lstm(), weights=QINT8)
    yield _case("cifg-keeps-input", Lstm(cifg_enabled=True, cifg_keeps_input=True))
    yield _diagonal_case()
    yield _case("one-step", Lstm(), steps=1)
    yield _case("no-steps", Lstm(), steps=0)
    yield _case("empty", Lstm(), batch=0)
    yield _integer_case("integer", Lstm())
    yield _integer_case("integer-reverse", Lstm(**_OPTIONS["reverse-with-lengths"]))
    yield invalid("power of two", Lstm(), *_integer_case("", Lstm(), cell_scale=3e-4).inputs)
    inputs = _case("plain", Lstm()).inputs
    yield invalid("take 7 inputs", Lstm(peephole_enabled=True), *inputs)
    yield invalid("input weights must have shape", Lstm(cifg_enabled=True), *inputs)
    yield invalid("x has rank 3", Lstm(), (2, 3), *inputs[1:])
    yield invalid("cannot be negative", partial(Lstm, clipping_thres_cell=-1), *inputs)


def _case(
    name: str,
    layer: Lstm,
    kind: TypeLike = "float32",
    weights: TypeLike | None = None,
    batch: int = 2,
    steps: int = 3,
) -> LayerCase:
    gates, outputs = 4 - layer.cifg_enabled, _PROJECTED if layer.projection_enabled else _UNITS
    sequence = (steps, batch) if layer.time_major else (batch, steps)
    variables = [(*sequence, _FEATURES), (batch, outputs), (batch, _UNITS)]
    constants = [(gates * _UNITS, _FEATURES), (gates * _UNITS, outputs), (gates * _UNITS,)]
    constants += [(gates - 1, _UNITS)] * layer.peephole_enabled
    constants += [(gates, _UNITS)] * layer.layer_norm_enabled
    constants += [(outputs, _UNITS), (outputs,)] if layer.projection_enabled else []
    inputs: list[Operand] = [random(shape, kind, (-1, 1)) for shape in variables]
    inputs += [random(shape, weights or kind, (-1, 1)).as_constant() for shape in constants]
    inputs += [literal([3, 1], "int32")] * layer.lengths_enabled
    return LayerCase(name, layer, inputs, partial(_expected, layer), [kind] * 3, magnitude=1)


def _diagonal_case() -> LayerCase:
    """A NaN in the output state stays in its own unit."""
    layer, state = Lstm(), np.linspace(-1, 1, 2 * _UNITS).reshape(2, _UNITS)
    state[1, 2] = np.nan
    inputs = list(_case("", layer).inputs)
    inputs[1], inputs[4] = literal(state, "float32"), random((4 * _UNITS,)).as_constant()
    return LayerCase(
        "diagonal", layer, inputs, partial(_expected, layer), ["float32"] * 3, magnitude=1
    )


def _integer_case(name: str, layer: Lstm, cell_scale: float = 2**-12) -> LayerCase:
    """The outputs' steps are coarser than the roundings on the way, so real arithmetic judges."""
    state, weights = (ElementType("int8", Quantization(1 / 120, zero)) for zero in (5, 0))
    cell, bias = (
        ElementType("int16", Quantization(cell_scale)),
        ElementType("int32", Quantization(1 / 120**2)),
    )
    kinds = (state, state, cell, weights, weights, bias)
    operands = _case(name, layer).inputs
    inputs = [
        random(each.info.shape, kind, (-1, 1)).as_constant(each.info.constant)
        for each, kind in zip(operands, kinds, strict=False)
    ]
    inputs += operands[len(kinds) :]
    return LayerCase(name, layer, inputs, partial(_expected, layer), [QINT8] * 3)


def _expected(layer: Lstm, x: Array, h: Array, c: Array, *weights: Array) -> tuple[Array, ...]:
    """One sample, step and gate at a time."""
    names = ("ico" if layer.cifg_keeps_input else "fco") if layer.cifg_enabled else "ifco"
    w, r, bias = (dict(zip(names, np.split(each, len(names)), strict=True)) for each in weights[:3])
    rest = list(weights[3:])
    peephole = (
        dict(zip(names.replace("c", ""), rest.pop(0), strict=True))
        if layer.peephole_enabled
        else {}
    )
    gamma = dict(zip(names, rest.pop(0), strict=True)) if layer.layer_norm_enabled else {}

    def gate(name: str, x: Array, h: Array, c: Array) -> Any:
        recurrent = r[name] * h if r[name].ndim == 1 else r[name] @ h
        z = w[name] @ x + recurrent + peephole.get(name, 0) * c
        if gamma:
            z = (z - z.mean()) / np.sqrt(z.var() + 1e-8) * gamma[name]
        z = _clip(z + bias[name], layer.clipping_thres_gate)
        return np.tanh(z) if name == "c" else 1 / (1 + np.exp(-z))

    x, h, c = x.swapaxes(0, 1) if layer.time_major else x, h.copy(), c.copy()
    y = np.zeros((*x.shape[:2], h.shape[1]))
    for n, sample in enumerate(x):
        steps = range(rest[-1][n] if layer.lengths_enabled else len(sample))
        for t in reversed(steps) if layer.reverse else steps:
            state = (sample[t], h[n], c[n])
            f = gate("f", *state) if "f" in names else 1 - gate("i", *state)
            i = gate("i", *state) if "i" in names else 1 - f
            c[n] = _clip(f * c[n] + i * gate("c", *state), layer.clipping_thres_cell)
            squashed = np.maximum(c[n], 0) if layer.hidden_activation else np.tanh(c[n])
            out = gate("o", sample[t], h[n], c[n]) * squashed
            if layer.projection_enabled:
                out = _clip(rest[0] @ out + rest[1], layer.clipping_thres_proj)
            y[n, t] = h[n] = out
    return h, c, y.swapaxes(0, 1) if layer.time_major else y


def _clip(x: Array, bound: float) -> Array:
    return np.clip(x, -bound, bound) if bound else x
