"""LSTM, RNN and SVDF operators. Their states are variables, which last between runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from tflite import LSTMKernelType

from armpy import layers
from armpy.errors import ModelError, UnsupportedError
from armpy.formats.common.arguments import require_rank
from armpy.formats.tflite.dynamic_range import real_weights
from armpy.formats.tflite.fused_activation import activation_of
from armpy.formats.tflite.node import Node
from armpy.formats.tflite.product_operands import product_operands, zero_int32_bias
from armpy.formats.tflite.registration import operator
from armpy.layers import ActivationDescriptor, ConcatDescriptor
from armpy.layers import UnidirectionalSequenceLstmDescriptor as Lstm
from armpy.layers.recurrent.rnn import rnn_step
from armpy.layers.recurrent.tracing import add_recurrence
from armpy.network import Tensor
from armpy.tensor import DataType, Quantization, TensorInfo

Optionals = Sequence[Tensor | None]
_LSTM_WEIGHTS = 17
_SVDF_STATE_INPUT = 4


@operator("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(
    node: Node,
    x: Tensor,
    *optional: Tensor | None,
    fused_activation_function: int = 0,
    kernel_type: int = LSTMKernelType.FULL,
) -> Tensor:
    if kernel_type != LSTMKernelType.FULL:
        raise UnsupportedError("only the full kernel is supported, not the basic one")
    inputs = _counted([x, *optional], 20, 24)
    time_major = node.record.options.get("time_major", node.record.kind == "LSTM")
    sequence = x.reshape(1, *x.shape) if x.rank == 2 else x
    time_major |= x.rank == 2
    result = _lstm(node, sequence, inputs[1:18], inputs, 18, inputs[20:], time_major=time_major)
    return result.reshape(*x.shape[:-1], result.shape[-1])


@operator("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(
    node: Node,
    x: Tensor,
    *optional: Tensor | None,
    fused_activation_function: int = 0,
    merge_outputs: bool = False,
    time_major: bool = False,
) -> list[Tensor]:
    inputs, results = _counted([x, *optional], 48), []
    for side in (0, 1):
        weights = list(inputs[1 + side * _LSTM_WEIGHTS :][:_LSTM_WEIGHTS])
        source, weights[:4] = _with_auxiliary(
            x, weights[:4], inputs[39], inputs[40 + 4 * side :][:4], side
        )
        fields = {"time_major": time_major, "reverse": bool(side)}
        results.append(_lstm(node, source, weights, inputs, 35 + 2 * side, (), **fields))
    return [_joined(results, 2)] if merge_outputs else results


@operator("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(
    node: Node,
    x: Tensor,
    weights: Tensor,
    recurrent: Tensor,
    bias: Tensor,
    state: Tensor,
    *,
    fused_activation_function: int = 0,
) -> Tensor:
    if node.record.kind != "RNN":
        return _rnn(node, x, [weights, recurrent, bias, state], 4)
    require_rank(x, 2)
    return _rnn(node, x[:, None], [weights, recurrent, bias, state], 4)[:, 0]


@operator("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(
    node: Node,
    x: Tensor,
    *optional: Tensor | None,
    fused_activation_function: int = 0,
    merge_outputs: bool = False,
) -> list[Tensor]:
    inputs, results = _counted([x, *optional], 12), []
    for side in (0, 1):
        weights, *others = inputs[1 + 4 * side :][:4]
        source, [weights] = _with_auxiliary(x, [weights], inputs[9], [inputs[10 + side]], side)
        results.append(_rnn(node, source, [weights, *others], 4 + 4 * side, bool(side)))
    return [_joined(results, 2)] if merge_outputs else results


def _rnn(
    node: Node, x: Tensor, operands: Optionals, state_at: int, reverse: bool = False
) -> Tensor:
    weights, recurrent, bias, state = map(real_weights, _present(operands, 4))
    for tensor, rank in ((x, 3), (weights, 2), (recurrent, 2), (state, 2)):
        require_rank(tensor, rank)
    order = (0, 1, 2) if node.record.options.get("time_major") else (1, 0, 2)
    driven = x.transpose(*order) @ weights.transpose(1, 0) + bias
    if driven.shape[1:] != state.shape:
        raise ModelError(f"the state must have shape {driven.shape[1:]}, not {state.shape}")
    state, sequence = add_recurrence(
        rnn_step(recurrent[None], activation_of(node.record).formula),
        driven[:, :, None],
        [state[None]],
        [reverse],
    )
    node.assign(state_at, state[0])
    return sequence.reshape(*driven.shape).transpose(*order)


def _lstm(
    node: Node,
    x: Tensor,
    weights: Optionals,
    inputs: Optionals,
    state_at: int,
    norms: Optionals,
    **fields: Any,
) -> Tensor:
    """One direction. The two states are the inputs from `state_at` on."""
    require_rank(x, 3)
    integer, cifg = x.dtype is DataType.INT8, weights[0] is None
    if not integer:
        if not x.dtype.is_float:
            raise UnsupportedError(f"an LSTM takes float32 or int8, not {x.dtype}")
        weights = [None if each is None else real_weights(each) for each in weights]
    gates, batch = 4 - cifg, x.shape[int(fields["time_major"])]
    hidden, cell = (each.reshape(batch, -1) for each in _present(inputs[state_at:][:2], 2))
    recurrent = _present(weights[4 + cifg : 8], gates)
    if any(each.rank != 1 for each in recurrent):  # the layer takes diagonals for all gates or none
        recurrent = [_as_matrix(each) for each in recurrent]
    groups = [_present(weights[cifg:4], gates), recurrent, _present(weights[11 + cifg : 15], gates)]
    if peephole := weights[10] is not None:
        groups.append([each[None] for each in _present(weights[8 + cifg : 11], gates - 1)])
    if layer_norm := any(each is not None for each in norms):
        groups.append([each[None] for each in _present(norms[cifg:], gates)])
    if (projection := weights[15]) is not None:
        bias = weights[16]
        if bias is None:
            info = TensorInfo(hidden.shape[1:], DataType.INT32 if integer else x.dtype)
            bias = node.network.fill(info, 0)
        groups += [[projection], [bias]]
    if integer:
        fields |= _intermediates(node, layer_norm, cifg)
    layer = Lstm(
        cifg_enabled=cifg,
        peephole_enabled=peephole,
        layer_norm_enabled=layer_norm,
        projection_enabled=projection is not None,
        clipping_thres_cell=node.record.options.get("cell_clip", 0),
        clipping_thres_proj=node.record.options.get("proj_clip", 0),
        # LiteRT's integer kernel always uses tanh.
        activation_func=ActivationDescriptor("tanh") if integer else activation_of(node.record),
        **fields,
    )
    stack = _joined_integers if integer else _joined
    hidden, cell, sequence = node.network.add_layer(layer, x, hidden, cell, *map(stack, groups))
    node.assign(state_at, hidden)
    node.assign(state_at + 1, cell)
    return sequence


def _intermediates(node: Node, layer_norm: bool, cifg: bool) -> dict[str, Any]:
    found = [each.info.quantization for each in node.record.intermediates]
    if len(found) != 5:
        raise UnsupportedError(f"an integer LSTM must have 5 intermediates, not {len(found)}")
    needed = found[cifg if layer_norm else 4 :]
    quantizations = [each for each in needed if each and each.axis is None]
    if len(quantizations) != len(needed):
        raise ModelError("an intermediate tensor lacks its scale")
    *sums, hidden = quantizations
    return {
        "intermediate_scales": [each.scale for each in sums],
        "hidden_state_scale": hidden.scale,
        "hidden_state_zero_point": hidden.zero_point,
    }


def _with_auxiliary(
    x: Tensor, weights: Optionals, auxiliary: Tensor | None, extra: Optionals, side: int
) -> tuple[Tensor, list[Tensor | None]]:
    """One direction's input and input weights, given a bidirectional operator's auxiliary input.

    If that has weights (`extra`), it is joined to `x`. If not, it replaces `x` in the backward
    direction, which is side 1.
    """
    if auxiliary is None or extra[-1] is None:
        return auxiliary if auxiliary is not None and side else x, list(weights)
    return _joined([x, auxiliary], -1), [
        None if pair[0] is None else _joined([*map(real_weights, _present(pair, 2))], -1)
        for pair in zip(weights, extra, strict=True)
    ]


def _counted(inputs: Optionals, *counts: int) -> Optionals:
    if len(inputs) not in counts:
        raise ModelError(f"it takes {' or '.join(map(str, counts))} inputs, not {len(inputs)}")
    return inputs


def _present(tensors: Optionals, count: int) -> list[Tensor]:
    found = [each for each in tensors if each is not None]
    if len(found) != count:
        raise ModelError("a weight, a bias or a state that it needs is left out")
    return found


def _as_matrix(weights: Tensor) -> Tensor:
    """Recurrent weights may be given as their diagonal."""
    return weights * np.eye(weights.size, dtype=np.float32) if weights.rank == 1 else weights


def _joined(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    return tensors[0].apply(ConcatDescriptor(axis), *tensors[1:])


def _joined_integers(tensors: Sequence[Tensor]) -> Tensor:
    """Stack the gates' tensors, and keep each one's scale.

    LiteRT's kernel ignores their zero points and the biases' scales.
    """
    joined = _joined([each.stored() for each in tensors])
    if joined.dtype is DataType.INT32:
        return joined.labelled(Quantization(1.0))
    scales: list[float] = []
    for each in tensors:
        if not each.info.quantization or each.info.is_per_axis:
            raise ModelError(f"an integer LSTM's weights have one scale each, unlike {each.info}")
        scales += [float(each.info.quantization.scales(0))] * each.shape[0]
    return joined.labelled(Quantization(scales, 0, 0))


@operator("SVDF")
def svdf(
    node: Node,
    x: Tensor,
    feature_weights: Tensor,
    time_weights: Tensor,
    bias: Tensor | None = None,
    state: Tensor | None = None,
    *,
    rank: int,
    fused_activation_function: int,
) -> Tensor:
    """A bank of low-rank filters over time, as keyword spotters use.

    Each filter remembers its latest features, and each unit sums `rank` filters over their
    memories.
    """
    require_rank(x, 2)
    require_rank(time_weights, 2)
    batch, (filters, memory) = x.shape[0], time_weights.shape
    if state is None or rank < 1 or filters % rank:
        raise ModelError(f"it needs a state, and a rank that divides {filters} filters")
    features = x.apply(
        layers.FullyConnectedDescriptor(transpose_weights=True),
        product_operands(x, feature_weights)[1],
        output=state.info.with_shape((batch, filters)),
    )
    kept = state.reshape(batch, filters, memory)[..., 1:]
    history = kept.apply(layers.ConcatDescriptor(2), features[..., None])
    node.assign(_SVDF_STATE_INPUT, history)
    units = filters // rank
    weights = time_weights.reshape(units, 1, 1, rank * memory)
    if bias is None and x.dtype.is_integer:
        bias = zero_int32_bias(weights)
    rows, weights, bias = product_operands(history.reshape(batch, 1, 1, -1), weights, bias)
    layer = layers.Convolution2dDescriptor(groups=units)
    sums = node.apply(layer, rows, weights, bias).reshape(batch, units)
    # LiteRT's integer kernel applies no activation.
    return sums.apply(activation_of(node.record)) if x.dtype.is_float else sums
