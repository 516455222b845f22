"""Operators that look for a longer formula in their inputs, which one layer computes better."""

from __future__ import annotations

from armpy import layers
from armpy.formats.onnx.operators.arithmetic import binary
from armpy.formats.onnx.table import operator
from armpy.network import Tensor

_KINDS = (
    layers.ElementwiseUnaryDescriptor,
    layers.ElementwiseBinaryDescriptor,
    layers.ReduceDescriptor,
)


@operator("Sub")
def sub(a: Tensor, b: Tensor) -> Tensor:
    """Written out, a log-softmax takes five passes and rounds logarithms near 0 to 0."""
    axis = _log_softmax_axis(a, b)
    if axis is None:
        return binary("sub", a, b)
    return _operands(a, "sub")[0].apply(layers.LogSoftmaxDescriptor(axis=axis))


def _log_softmax_axis(shifted: Tensor, logarithm: Tensor) -> int | None:
    """The axis, if `shifted` is x - max(x) and `logarithm` is log(sum(exp(shifted))) along it."""
    match _operands(shifted, "sub"), _operands(logarithm, "log"):
        case [x, top], [total] if x.size and top.shape == total.shape and top.rank == x.rank:
            axes = [axis for axis, size in enumerate(top.shape) if size != x.shape[axis]]
            if (
                len(axes) == 1
                and any(each is x for each in _operands(top, "max", layers.ReduceDescriptor))
                and any(
                    each is shifted
                    for powers in _operands(total, "sum")
                    for each in _operands(powers, "exp")
                )
            ):
                return axes[0]
    return None


def _operands(x: Tensor, operation: str, kind: type | tuple[type, ...] = _KINDS) -> list[Tensor]:
    layer = x.made_by(kind)
    return (
        list(layer.inputs)
        if layer and getattr(layer.descriptor, "operation", None) == operation
        else []
    )
