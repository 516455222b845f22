"""Mixtures of experts: each token goes through the few small networks that its router picks."""

from __future__ import annotations

from typing import Any, Literal

import attrs
import numpy as np

from armpy import layers
from armpy.errors import ModelError
from armpy.expressions import call
from armpy.formats.common.arguments import require, require_rank
from armpy.formats.onnx.attention_heads import Maybe, refuse
from armpy.formats.onnx.operators.activations import activation
from armpy.formats.onnx.operators.quantization import MICROSOFT
from armpy.formats.onnx.registration import operator, with_attributes_of
from armpy.layers.products.block_quantized import BlockQuantizedDescriptor
from armpy.network import Tensor

_Activation = Literal["relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"]
_Bits = Literal[2, 4, 8]


@attrs.frozen(eq=False)
class _Projection:
    """One matrix and bias for each expert."""

    layer: layers.ExpertMatMulDescriptor
    matrices: list[Tensor]
    bias: Maybe

    def of(self, x: Tensor, picks: Tensor) -> Tensor:
        product = x.apply(self.layer, picks, *self.matrices)
        if self.bias is None:
            return product
        fits = self.bias.shape == self.matrices[0].shape[:2]
        require(fits, f"{self.bias.info} is not a bias for each expert's units")
        return product + self.bias.take(picks).decoded()


def _route(router: Tensor, shares: Maybe, count: int, normalize: int) -> tuple[Tensor, Tensor]:
    """Each token's best experts, and their shares of its result."""
    softmax = layers.SoftmaxDescriptor(axis=-1)
    best, picks = router.network.add_layer(layers.TopKDescriptor(count), router)
    if shares is None and normalize:
        return picks, best.apply(softmax)
    shares = router.apply(softmax) if shares is None else shares.decoded()
    require(shares.shape == router.shape, f"{shares.info} is not a weight for each expert")
    shares = shares.apply(layers.GatherDescriptor(1, batch_dims=1), picks)
    return picks, shares / shares.sum(-1, keep_dims=True) if normalize else shares


def _activated(x: Tensor, kind: _Activation) -> Tensor:
    match kind:
        case "relu":
            return activation("relu", x)
        case "relu2":
            return activation("relu", x).map(lambda value: value * value)
        case "gelu" | "geglu":
            return activation("gelu_tanh", x)
        case "silu":
            return x * activation("sigmoid", x)
    return x


def _mixture(
    x: Tensor, router: Tensor, shares: Maybe,
    first: _Projection, second: _Projection, third: _Projection | None,
    *,
    k: int = 1,
    normalize_routing_weights: Literal[0, 1] = 0,
    activation_type: _Activation = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: float = np.inf,
    swiglu_limit_after_activation: Literal[0] = 0,
    use_sparse_mixer: Literal[0] = 0,
) -> Tensor:  # fmt: skip
    """An expert is `second(activation(first(x)) * third(x))`. The first may hold the third too."""
    require(x.rank in (2, 3), f"it takes tokens of rank 2 or 3, not {x.info}")
    tokens = x.shape[0] if x.rank == 2 else x.shape[0] * x.shape[1]
    experts = first.matrices[0].shape[0]
    require(router.shape == (tokens, experts), f"{router.info} is not a score for each expert")
    require(0 < k <= experts, f"it cannot pick {k} of {experts} experts")
    picks, shares = _route(router.decoded(), shares, k, normalize_routing_weights)

    rows = x.decoded().reshape(tokens, 1, x.shape[-1])
    gate, linear = first.of(rows, picks), third.of(rows, picks) if third else None
    if linear is None and activation_type in ("swiglu", "geglu"):
        half = gate.shape[2] // 2
        parts = np.s_[:half, half:] if swiglu_fusion == 2 else np.s_[0::2, 1::2]
        gate, linear = (gate[..., part] for part in parts)
    if linear is not None and activation_type == "swiglu":
        gate = gate.map(lambda value: call("min", value, swiglu_limit))
        linear = linear.map(lambda value: np.clip(value, -swiglu_limit, swiglu_limit))
        hidden = gate * activation("sigmoid", gate * activation_alpha) * (linear + activation_beta)
    else:
        hidden = _activated(gate, activation_type)
        hidden = hidden if linear is None else hidden * linear
    results = second.of(hidden, picks)
    require(results.shape[2] == x.shape[-1], f"its experts do not give rows like those of {x.info}")
    return (results * shares[..., None]).sum(1).reshape(*x.shape).cast(x.dtype)


@operator("MoE", domain=MICROSOFT)
@with_attributes_of(_mixture)
def mixture_of_experts(
    x: Tensor, router: Tensor, weights1: Tensor, bias1: Maybe, weights2: Tensor,
    bias2: Maybe = None, weights3: Maybe = None, bias3: Maybe = None, **attributes: Any,
) -> Tensor:  # fmt: skip
    def projection(weights: Tensor, bias: Maybe) -> _Projection:
        require_rank(weights, 3)
        return _Projection(layers.ExpertMatMulDescriptor(), [weights], bias)

    third = None if weights3 is None else projection(weights3, bias3)
    first, second = projection(weights1, bias1), projection(weights2, bias2)
    return _mixture(x, router, None, first, second, third, **attributes)


def _quantized_projection(
    codes: Tensor, scales: Maybe, bias: Maybe, zero_points: Maybe, bits: int, block_size: int
) -> _Projection:
    """Scales of rank 2 serve a whole row each, and their zero points are packed across the rows."""
    require_rank(codes, 3)
    if scales is None or scales.rank not in (2, 3):
        raise ModelError("each matrix needs scales of rank 2 or 3")
    experts, units, depth = *codes.shape[:2], codes.shape[2] * 8 // bits
    factors = [scales]
    if zero_points is not None:
        fits = zero_points.dtype == "uint8" and zero_points.rank == scales.rank
        require(fits, f"{zero_points.info} are not packed zero points for {scales.info}")
        unpacked = BlockQuantizedDescriptor(bits).unpacked(zero_points, scales.shape[-1])
        factors.append(unpacked.cast("float32"))
    if scales.rank == 2:
        factors = [each[..., None] for each in factors]
    blocks = factors[0].shape[2]
    fits = blocks > 0 and codes.shape[2] % blocks == 0
    if fits and block_size and scales.rank == 3:
        fits = block_size == depth // blocks
    require(fits, f"{scales.info} are not the scales of {codes.info} in blocks of {block_size}")
    codes = codes.reshape(experts, units, blocks, codes.shape[2] // blocks)
    return _Projection(
        layers.ExpertMatMulDescriptor(bits, depth // blocks), [codes, *factors], bias
    )


@operator("QMoE", domain=MICROSOFT)
@with_attributes_of(_mixture)
def quantized_mixture_of_experts(
    x: Tensor, router: Tensor, codes1: Tensor, scales1: Maybe, bias1: Maybe, codes2: Tensor,
    scales2: Maybe = None, bias2: Maybe = None, codes3: Maybe = None, scales3: Maybe = None,
    bias3: Maybe = None, zeros1: Maybe = None, zeros2: Maybe = None, zeros3: Maybe = None,
    router_weights: Maybe = None, fc1_global_scale: Maybe = None, fc2_global_scale: Maybe = None,
    fc1_act_scale: Maybe = None, fc2_act_scale: Maybe = None, fc1_act_block_scale: Maybe = None,
    fc2_act_block_scale: Maybe = None,
    *,
    expert_weight_bits: _Bits = 4,
    fc1_expert_weight_bits: Literal[0, _Bits] = 0,
    fc2_expert_weight_bits: Literal[0, _Bits] = 0,
    fc3_expert_weight_bits: Literal[0, _Bits] = 0,
    block_size: int = 0,
    quant_type: Literal["int"] = "int",
    weights_prepacked: Literal[-1, 0] = -1,
    accuracy_level: int = 0,  # the least that is asked for; the activations stay float32
    **attributes: Any,
) -> Tensor:  # fmt: skip
    refuse(
        fc1_global_scale=fc1_global_scale, fc2_global_scale=fc2_global_scale,
        fc1_act_scale=fc1_act_scale, fc2_act_scale=fc2_act_scale,
        fc1_act_block_scale=fc1_act_block_scale, fc2_act_block_scale=fc2_act_block_scale,
    )  # fmt: skip

    def projection(codes: Tensor, scales: Maybe, bias: Maybe, zeros: Maybe, bits: int) -> Any:
        bits = bits or expert_weight_bits
        return _quantized_projection(codes, scales, bias, zeros, bits, max(block_size, 0))

    first = projection(codes1, scales1, bias1, zeros1, fc1_expert_weight_bits)
    second = projection(codes2, scales2, bias2, zeros2, fc2_expert_weight_bits)
    third = None
    if codes3 is not None:
        third = projection(codes3, scales3, bias3, zeros3, fc3_expert_weight_bits)
    if router_weights is None:  # ONNX Runtime then normalises, whatever the attribute says
        attributes["normalize_routing_weights"] = 1
    return _mixture(x, router, router_weights, first, second, third, **attributes)


@operator("GatedAdd", domain=MICROSOFT)
def gated_add(x: Tensor, y: Tensor, gate: Tensor, gate_weight: Maybe = None) -> Tensor:
    """Adds a shared expert's result to that of the picked ones."""
    if gate_weight is not None:
        gate = activation("sigmoid", gate @ gate_weight)
    return (x + (y * gate).cast(x.dtype)).cast(x.dtype)
