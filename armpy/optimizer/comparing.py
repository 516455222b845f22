"""Compares tensors for a pass, without leaving a guard on their free sizes."""

from __future__ import annotations

from armpy.network import Tensor
from armpy.sizes import same


def are_alike(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors have equal infos in every request."""
    a, b = x.info, y.info
    alike = a.dtype is b.dtype and (a.quantization, a.constant) == (b.quantization, b.constant)
    return alike and same(a.shape, b.shape)


def is_row_of(vector: Tensor, x: Tensor) -> bool:
    """Whether a tensor holds one value for each place on the last axis of `x`, and no more."""
    return same(vector.shape[-1:], x.shape[-1:]) and same(vector.shape[-1:], (vector.size,))
