"""Einsum, as transposes, sums and matrix products."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from armpy import layers
from armpy.expressions import Symbol
from armpy.formats.common.arguments import require
from armpy.formats.onnx.registration import operator
from armpy.layers.positions import positions
from armpy.network import Tensor
from armpy.network.primitives.strided_copy import contiguous_strides
from armpy.sizes import same

#: An axis's label is its letter. The axes that an ellipsis stands for are numbered from its end.
_Labels = list[str | int]
_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


@operator("Einsum")
def einsum(*inputs: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(
        len(terms) == len(inputs) and all(re.fullmatch(_TERM, each) for each in (*terms, right)),
        f"{equation!r} is not an equation for {len(inputs)} inputs",
    )
    labels = [_labels(term, x.rank) for term, x in zip(terms, inputs, strict=True)]
    sizes: dict[str | int, int] = {}
    for x, names in zip(inputs, labels, strict=True):
        require(len(names) == x.rank, f"{equation!r} does not fit {x.info}")
        for name, size in zip(names, x.shape, strict=True):
            sizes[name] = _common_size(name, sizes.get(name, 1), size)
    if not arrow:
        once = sorted(each for each in left if each.isalpha() and left.count(each) == 1)
        right = "..." + "".join(once)
    hidden = sum(isinstance(name, int) for name in sizes)
    wanted = _labels(right, len(right.replace(".", "")) + hidden)
    require(
        len(sizes.keys() & wanted) == len(wanted), f"the output of {equation!r} has a stray label"
    )
    (x, names), *others = (
        _expanded(x.decoded(), names, sizes) for x, names in zip(inputs, labels, strict=True)
    )
    while others:
        y, y_names = others.pop(0)
        later = {*wanted, *(name for _, each in others for name in each)}
        batch = [name for name in names if name in y_names and name in later]
        inner = [name for name in names if name in y_names and name not in later]
        rows = [name for name in names if name not in y_names and name in later]
        columns = [name for name in y_names if name not in names and name in later]
        product = _grouped(x, names, batch, rows, inner) @ _grouped(
            y, y_names, batch, inner, columns
        )
        names = [*batch, *rows, *columns]
        x = product.reshape(*(sizes[name] for name in names))
    return _grouped(x, names, *([name] for name in wanted)).cast(inputs[0].dtype)


def _common_size(label: str | int, a: int, b: int) -> int:
    """Comparing a free size with 1 comes last, so that one plan can serve both cases."""
    if same(a, 1):
        return b
    if same(b, 1) or a == b or b == 1:
        return a
    require(a == 1, f"the sizes of {label!r} differ")
    return b


def _labels(term: str, rank: int) -> _Labels:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(rank - len(before + after) if ellipsis else 0, 0, -1), *after]


def _expanded(x: Tensor, names: _Labels, sizes: dict[str | int, int]) -> tuple[Tensor, _Labels]:
    """The operand at its labels' full sizes, with the diagonal taken where a label repeats."""
    if not same(x.shape, shape := tuple(sizes[name] for name in names)):
        x = x.apply(layers.BroadcastDescriptor(shape))
    unique = list(dict.fromkeys(names))
    if unique == names:
        return x, names
    kept = [sizes[name] for name in unique]
    places = dict(zip(unique, contiguous_strides(kept), strict=True))

    def source(index: Symbol) -> Symbol:
        axes = zip(names, contiguous_strides(shape), strict=True)
        first, *others = (index // places[name] % sizes[name] * step for name, step in axes)
        return sum(others, first)

    sources = positions(x.network, math.prod(kept), source).reshape(*kept)
    return x.reshape(x.size).apply(layers.GatherDescriptor(), sources), unique


def _grouped(x: Tensor, names: _Labels, *groups: Sequence[str | int]) -> Tensor:
    """One axis for each group of labels. Labels in no group are summed over."""
    kept = [names.index(name) for group in groups for name in group]
    summed = [axis for axis in range(x.rank) if axis not in kept]
    shape = [math.prod(x.shape[names.index(name)] for name in group) for group in groups]
    x = x.sum(summed, keep_dims=True) if summed else x
    return x.transpose(*kept, *summed).reshape(*shape)
