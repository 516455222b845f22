"""Operators that change a tensor's type."""

from __future__ import annotations

from armpy.formats.tflite.node import Node
from armpy.formats.tflite.registration import operator
from armpy.network import Tensor


@operator("CAST")
def cast(node: Node, x: Tensor) -> Tensor:
    return x.cast(node.output.dtype)


@operator("BITCAST")
def bitcast(node: Node, x: Tensor) -> Tensor:
    """A narrower type adds a last axis, and a wider one uses it up."""
    dtype = node.output.dtype
    if dtype.itemsize > x.dtype.itemsize:
        return x.bitcast(dtype).reshape(*x.shape[:-1])
    return (x if dtype.itemsize == x.dtype.itemsize else x[..., None]).bitcast(dtype)
