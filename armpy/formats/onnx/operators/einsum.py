"""Einsum, as transposes, sums and matrix products."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from armpy import layers
from armpy.formats.common.arguments import require
from armpy.formats.onnx.registration import operator
from armpy.network import Tensor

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
            require(size == 1 or sizes.get(name, 1) in (1, size), f"the sizes of {name!r} differ")
            sizes[name] = sizes.get(name, 1) if size == 1 else size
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


def _labels(term: str, rank: int) -> _Labels:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(rank - len(before + after) if ellipsis else 0, 0, -1), *after]


def _expanded(x: Tensor, names: _Labels, sizes: dict[str | int, int]) -> tuple[Tensor, _Labels]:
    """The operand at its labels' full sizes, with the diagonal taken where a label repeats."""
    if x.shape != (shape := tuple(sizes[name] for name in names)):
        x = x.apply(layers.BroadcastDescriptor(shape))
    unique = list(dict.fromkeys(names))
    if unique == names:
        return x, names
    grid = dict(zip(unique, np.indices([sizes[name] for name in unique]), strict=True))
    positions = np.ravel_multi_index([grid[name] for name in names], shape)
    return x.reshape(x.size).apply(layers.GatherDescriptor(), positions), unique


def _grouped(x: Tensor, names: _Labels, *groups: Sequence[str | int]) -> Tensor:
    """One axis for each group of labels. Labels in no group are summed over."""
    kept = [names.index(name) for group in groups for name in group]
    summed = [axis for axis in range(x.rank) if axis not in kept]
    shape = [math.prod(x.shape[names.index(name)] for name in group) for group in groups]
    x = x.sum(summed, keep_dims=True) if summed else x
    return x.transpose(*kept, *summed).reshape(*shape)
