"""Recognises `softmax(query @ keys.T) @ values`, with whatever exporters do to the scores.

The scores may be scaled, capped and masked, in any number of steps. The layer reads the operands of
the two products as they are; `skip_attention_copies.py` then looks at where those come from.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from armpy import layers
from armpy.expressions import Symbol
from armpy.layers import UndefinedRows
from armpy.layers.transformer.attention import attend
from armpy.network import Layer, Network, Tensor, Uses, rewrite
from armpy.optimizer.formula_terms import (
    Term,
    before_conversion,
    before_scaling,
    number_of,
    operands_of,
)
from armpy.optimizer.layer_expressions import expression_of
from armpy.sizes import holds_sizes, planned_empty, same
from armpy.tensor import DataType, Shape

#: How many steps may lie between the first product and the softmax. It keeps planning linear.
_MOST_STEPS = 12


class _Step(NamedTuple):
    """Something that is done to the scores."""

    #: "scale", "tanh", "add", "keep" (where the mask is true), "hide" (where it is), or "view".
    action: str
    #: The shape of the scores, to which the mask broadcasts.
    shape: Shape
    #: The factor, or what a score that is not kept becomes.
    number: float = 1.0
    mask: Tensor | None = None


class _Product(NamedTuple):
    """A plain product of matrices, `left @ right`, and the shape of its result."""

    left: Tensor
    right: Tensor
    shape: Shape

    @classmethod
    def of(cls, layer: Layer) -> _Product:
        product, (left, right) = layer.descriptor, layer.inputs
        assert isinstance(product, layers.BatchMatMulDescriptor)
        left = _swapped(left) if product.transpose_x else left
        return cls(left, _swapped(right) if product.transpose_y else right, layer.outputs[0].shape)


@attrs.define
class _Scores:
    """The steps in Attention's order: scale, cap, hide what is not `seen`, and add `bias`."""

    scale: float = 1.0
    soft_cap: float | None = None
    seen: Tensor | None = None
    hidden_score: float = -math.inf
    bias: Tensor | None = None


def recognize_attention(network: Network) -> None:
    counts = Counter(type(layer.descriptor) for layer in network.layers)
    if counts[layers.SoftmaxDescriptor] and counts[layers.BatchMatMulDescriptor] > 1:
        rewrite(network, _Recognition())


class _Recognition:
    """Replaces the second product, if nothing else reads the scores or their softmax."""

    def __init__(self) -> None:
        #: A model's layers mostly share their masks, and so share what is made of them.
        self._masks: dict[Hashable, Tensor] = {}

    def __call__(self, layer: Layer, uses: Uses) -> Sequence[Tensor] | None:
        if not _is_float_product(layer) or not (found := _softmax_before(layer.inputs[0], uses)):
            return None
        (softmax, undefined_rows), [output] = found, layer.outputs
        [scores] = softmax.inputs
        assert isinstance(softmax.descriptor, layers.SoftmaxDescriptor)
        assert isinstance(layer.descriptor, layers.BatchMatMulDescriptor)
        if (
            softmax.descriptor.axis not in (-1, scores.rank - 1)
            or layer.descriptor.transpose_x
            or planned_empty(output.shape)
            or not scores.shape[-1]
            or not (traced := _steps_since_product(scores, scores.shape, uses, _MOST_STEPS))
        ):
            return None
        first, steps = traced
        steps.append(_Step("scale", scores.shape, softmax.descriptor.beta))
        (query, keys, first_shape), values = first, _Product.of(layer).right
        # Products with constant weights are faster as they are, and kernels fix a head's size.
        if keys.constant or values.constant or holds_sizes((query.shape[-1], values.shape[-1])):
            return None
        if not same(output.shape[:-1], layer.inputs[0].shape[:-1]) or not query.shape[-1]:
            return None
        heads = _Heads.of([first_shape, *(step.shape for step in steps), output.shape], query)
        operands = (
            heads.divided(query, first_shape),
            heads.divided(keys, first_shape),
            heads.divided(values, output.shape),
        )
        if any(each is None or not same(each.shape[0], heads.batch) for each in operands):
            return None
        query, keys, values = (each for each in operands if each is not None)
        if not same((query.shape[1], keys.shape[1]), (heads.count, values.shape[1])):
            return None
        if (fields := self._fields(steps, heads)) is None:
            return None
        keys = _swapped(keys)
        if values.dtype is not query.dtype:
            query, keys, values = (each.cast(DataType.FLOAT32) for each in (query, keys, values))
        result = attend(query, keys, values, undefined_rows=undefined_rows, **fields)
        return [result.cast(output.dtype).reshape(*output.shape)]

    def _fields(self, steps: list[_Step], heads: _Heads) -> dict[str, Any] | None:
        """The arguments of `attend` that do all the steps, if there are any."""
        scores = _Scores()
        for step in steps:
            mask = None
            if step.mask is not None:
                mask = heads.divided(self._shared(step.mask), step.shape)
                if mask is None or not (same(mask.shape[1], 1) or same(mask.shape[1], heads.count)):
                    return None
                mask = self._shared(mask)
            if not self._take(scores, step, mask):
                return None
        numbers = (scores.scale, scores.soft_cap or 1)
        if not all(1e-30 < abs(each) < 1e30 for each in numbers):
            return None
        fields: dict[str, Any] = {"scale": scores.scale, "soft_cap": scores.soft_cap}
        if scores.seen is None:
            return fields | {"mask": scores.bias}
        hidden_score = scores.hidden_score
        return fields | {"mask": scores.seen, "hidden_score": hidden_score, "bias": scores.bias}

    def _take(self, scores: _Scores, step: _Step, mask: Tensor | None) -> bool:
        """Add a step to `scores`, and tell whether Attention can do it."""
        is_masked = scores.seen is not None or scores.bias is not None
        if step.action == "scale" and (factor := step.number) != 1:
            if (is_masked or scores.soft_cap) and not factor > 0:
                return False
            if scores.seen is not None and scores.bias is not None:
                return False  # their sum may be -inf, where that of their shares is not
            # c * tanh(s) is a cap of c on the scores c * s.
            scores.scale *= factor
            scores.soft_cap = scores.soft_cap and scores.soft_cap * factor
            scores.hidden_score *= abs(factor)
            if scores.bias is not None:
                scores.bias = self._map(lambda bias: bias * factor, scores.bias)
        elif step.action == "tanh":
            if is_masked or scores.soft_cap:
                return False
            scores.soft_cap = 1.0
        elif step.action == "add":
            assert mask is not None
            scores.bias = mask if scores.bias is None else self._map(_sum, scores.bias, mask)
        elif mask is not None:
            seen = mask if step.action == "keep" else self._map(np.logical_not, mask)
            if scores.seen is not None and scores.hidden_score != step.number:
                return False
            if scores.bias is not None:
                scores.bias = self._map(lambda s, bias: np.where(s, bias, 0), seen, scores.bias)
            if scores.seen is not None:
                seen = self._map(np.logical_and, scores.seen, seen)
            scores.seen, scores.hidden_score = seen, step.number
        return True

    def _map(self, function: Callable[..., object], first: Tensor, *others: Tensor) -> Tensor:
        return self._shared(first.map(function, *others))

    def _shared(self, mask: Tensor) -> Tensor:
        """The first mask that was computed in the same way."""
        layer = mask.producer
        if not layer or not (expression_of(layer) or mask.made_by(layers.ReshapeDescriptor)):
            return mask
        inputs = (x.constant.key if x.constant else id(x) for x in layer.inputs)
        return self._masks.setdefault((layer.descriptor, *inputs), mask)


def _sum(a: Symbol, b: Symbol) -> Symbol:
    return a.cast(DataType.FLOAT32) + b.cast(DataType.FLOAT32)


@attrs.frozen
class _Heads:
    """Which of the axes before a matrix's two are Attention's batch, and which are its heads."""

    batch: int
    count: int

    @classmethod
    def of(cls, shapes: list[Shape], query: Tensor) -> _Heads:
        """Some exporters fold the heads into the batch, and unfold them only to add a mask."""
        view = query.made_by(layers.ReshapeDescriptor)
        unfolded = view.inputs[0].shape if view else query.shape
        if same(unfolded[-2:], query.shape[-2:]) and same(query.shape[:-1], shapes[0][:-1]):
            shapes = [*shapes, unfolded]
        leading = max(shapes, key=len)[:-2]
        if len(leading) > 1 or holds_sizes(leading):
            return cls(leading[0], math.prod(leading[1:]))
        return cls(1, math.prod(leading))

    def divided(self, x: Tensor, shape: Shape) -> Tensor | None:
        """Give rank 4 to a tensor whose leading axes broadcast to those of `shape`.

        Its batch is then 1 or the whole, and each of its heads stands for consecutive ones.
        """
        *own, rows, columns = (1,) * (len(shape) - x.rank) + x.shape
        total, whole = math.prod(own), shape[:-2]
        if same(total, 1):
            return x.reshape(1, 1, rows, columns)
        if same(own, whole):
            return x.reshape(self.batch, self.count, rows, columns)
        for cut in range(len(own) + 1):
            batch, count = math.prod(own[:cut]), math.prod(own[cut:])
            if (
                same(math.prod(whole[:cut]), self.batch)
                and (same(batch, 1) or same(batch, self.batch))
                and any(
                    same(own[cut:], whole[cut:end] + (1,) * (len(own) - end))
                    for end in range(cut, len(own) + 1)
                )
            ):
                return x.reshape(batch, count, rows, columns)
        return None


def _is_float_product(layer: Layer) -> bool:
    return (
        isinstance(layer.descriptor, layers.BatchMatMulDescriptor)
        and len(layer.inputs) == 2
        and all(_is_float(each) for each in layer.inputs)
    )


def _is_float(x: Tensor) -> bool:
    """Attention computes in float32 on the backends that take it whole."""
    return x.dtype.is_float and x.dtype.itemsize <= 4


def _swap(rank: int) -> tuple[int, ...]:
    return (*range(rank - 2), rank - 1, rank - 2)


def _swapped(matrices: Tensor) -> Tensor:
    return matrices.transpose(*_swap(matrices.rank))


def _before_view(y: Tensor) -> Tensor | None:
    """The tensor that holds the same matrices in another shape, or in another float type."""
    view = y.made_by(layers.ReshapeDescriptor)
    x = view.inputs[0] if view else before_conversion(y)
    return x if x is not None and _is_float(x) and same(x.shape[-2:], y.shape[-2:]) else None


def _softmax_before(weights: Tensor, uses: Uses) -> tuple[Layer, UndefinedRows] | None:
    """The softmax that gives these weights, and what becomes of a row that is NaN there."""
    undefined_rows, readers = UndefinedRows.NAN, 1
    while uses[weights] == readers:
        if softmax := weights.made_by(layers.SoftmaxDescriptor):
            return softmax, undefined_rows
        if (source := _before_view(weights)) is not None:
            weights, readers = source, 1
        elif cleaned := _before_zeroing_nan(weights, uses):
            undefined_rows, (weights, readers) = UndefinedRows.ZERO, cleaned
        else:
            break
    return None


def _before_zeroing_nan(y: Tensor, uses: Uses) -> tuple[Tensor, int] | None:
    """The x in `where(isnan(x), 0, x)`, and how many layers that formula reads it in."""
    for test, zero, x in operands_of(y, "where"):
        if number_of(zero) != 0 or not isinstance(x, Tensor) or not same(x.shape, y.shape):
            continue
        flags = before_conversion(test)
        for [tested] in operands_of(test if flags is None else flags, "is_nan"):
            if tested is x:
                return x, 1
            # A float16 model tests its weights after rounding them.
            between, source = [flags], before_conversion(tested)
            if source is not None and source is not x and _is_float(source):
                between, source = [flags, source], before_conversion(source)
            if source is x and all(each is not None and uses[each] == 1 for each in between):
                return x, 2
    return None


def _steps_since_product(
    term: Term, shape: Shape, uses: Uses, most_steps: int
) -> tuple[_Product, list[_Step]] | None:
    """The product that some scores of this shape come from, and what is done to it, in order."""
    if isinstance(term, Tensor):
        if uses[term] != 1 or not same(term.shape, shape) or not _is_float(term):
            return None
        if term.producer and _is_float_product(term.producer):
            return _Product.of(term.producer), []
        if (product := _transposed_product(term, uses)) is not None:
            return product, []
    for earlier, step in _last_steps(term, shape) if most_steps else ():
        if found := _steps_since_product(earlier, step.shape, uses, most_steps - 1):
            return found[0], [*found[1], step]
    return None


def _transposed_product(y: Tensor, uses: Uses) -> _Product | None:
    """TensorFlow's converter multiplies the keys by the queries, and transposes the result."""
    layer = y.made_by(layers.TransposeDescriptor)
    if not layer or layer.descriptor != layers.TransposeDescriptor(_swap(y.rank)):
        return None
    product = uses.sole_producer(layer.inputs[0])
    if not product or not _is_float_product(product):
        return None
    left, right, _ = _Product.of(product)
    return _Product(_swapped(right), _swapped(left), y.shape)


def _last_steps(term: Term, shape: Shape) -> Iterator[tuple[Term, _Step]]:
    """Each way to read a term as one step on earlier scores."""
    if isinstance(term, Tensor) and (x := _before_view(term)) is not None:
        # A narrower type would turn a mask's lowest float into -inf.
        is_exact = x.dtype is term.dtype or x.dtype.itemsize < term.dtype.itemsize
        if is_exact:
            yield x, _Step("view", x.shape)
    if scaled := before_scaling(term):
        yield scaled[0], _Step("scale", shape, scaled[1])
    for [earlier] in operands_of(term, "tanh"):
        yield earlier, _Step("tanh", shape)
    for earlier, bias in operands_of(term, "add"):
        if isinstance(bias, Tensor):
            yield earlier, _Step("add", shape, mask=bias)
    for test, yes, no in operands_of(term, "where"):
        mask = before_conversion(test)
        if mask is None or mask.dtype is not DataType.BOOLEAN:
            continue
        for action, earlier, other in (("keep", yes, no), ("hide", no, yes)):
            if (number := number_of(other)) is not None and number < math.inf:
                yield earlier, _Step(action, shape, number, mask)
