"""Finds the elements of a small tensor, by following the layers that made it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import numpy as np

from armpy import layers
from armpy.backend.single_layer import fold_layer
from armpy.errors import InputError
from armpy.expressions import Expression, Step, evaluate, trace, typed
from armpy.formats.common.shape_arithmetic.floats import float_result
from armpy.formats.common.shape_arithmetic.integers import integer_result
from armpy.layers.elementwise.formula import FormulaDescriptor
from armpy.layers.movement.shape import sizes_as_tensor
from armpy.network import Layer, Network, Tensor
from armpy.network.primitives.strided_copy import StridedCopyDescriptor
from armpy.sizes import Size, example, holds_sizes, index, same
from armpy.tensor import Array, DataType, TensorInfo

#: An integer or a size (a Boolean is 1 or 0), a plain float, a `Ratio`, or None if it is unknown.
Element = Any
#: A tensor's elements in row-major order.
Elements = Sequence[Element]

_MOST_ELEMENTS = 64


@attrs.define
class _Findings:
    """The elements of a network's tensors: those that were read back, and those that follow."""

    read: dict[Tensor, Elements] = attrs.Factory(dict)
    followed: dict[Tensor, Elements] = attrs.Factory(dict)


_findings: WeakKeyDictionary[Network, _Findings] = WeakKeyDictionary()


def _findings_of(network: Network) -> _Findings:
    return _findings.get(network) or _findings.setdefault(network, _Findings())


def is_small(tensor: Tensor) -> bool:
    """Whether the tensor is plain, and has the same few elements in every request."""
    if tensor.info.quantization or tensor.dtype.is_storage_only:
        return False
    shape = example(tensor.shape)
    return math.prod(shape) <= _MOST_ELEMENTS and same(tensor.shape, shape)


def is_complete(elements: Elements) -> bool:
    return all(each is not None for each in elements)


def elements_of(tensor: Tensor) -> Elements:
    """What is known of a tensor with a fixed number of elements. This adds no reading."""
    findings = _findings_of(tensor.network)
    found = findings.followed

    def sources(each: Tensor) -> Sequence[Tensor]:
        return () if each in found or each in findings.read else followed_inputs(each) or ()

    for each in sources_first(tensor, sources):
        if each not in found:
            found[each] = findings.read.get(each) or _follow(each, found)
    return found[tensor]


def note_reading(tensor: Tensor, elements: Elements) -> None:
    findings = _findings_of(tensor.network)
    findings.read[tensor] = elements
    findings.followed = {x: each for x, each in findings.followed.items() if is_complete(each)}


def known_numbers(tensor: Tensor) -> list[Any]:
    """The elements of a tensor as plain numbers, with None for each that depends on the request."""
    if tensor.constant:
        return tensor.value.ravel().tolist()
    simplest = (index(each) if type(each) is Size else each for each in elements_of(tensor))
    return [each if _is_plain(each) else None for each in simplest]


def known_sizes(tensor: Tensor) -> list[int] | None:
    """The elements of an integer or Boolean tensor, if they are known without a new reading."""
    if tensor.dtype.is_float or not is_small(tensor):
        return None
    elements = elements_of(tensor)
    return list(map(index, elements)) if is_complete(elements) else None


def folded(tensor: Tensor) -> Tensor:
    """The tensor as a constant or as one Sizes layer, if it follows from sizes. Otherwise itself.

    The layers that made it are then unused, and later operators can tell that it is a constant.
    """
    if tensor.constant or not tensor.network.sizes.variables:
        return tensor
    if not followed_inputs(tensor):
        return tensor
    elements, shape = elements_of(tensor), example(tensor.shape)
    if all(map(_is_plain, elements)):
        return tensor.network.add_constant(np.array(elements, tensor.dtype.numpy).reshape(shape))
    if tensor.dtype.is_float or tensor.dtype is DataType.UINT64 or not is_complete(elements):
        return tensor
    return sizes_as_tensor(tensor.network, elements, tensor.dtype, shape)


def sources_first(last: Tensor, sources: Callable[[Tensor], Iterable[Tensor]]) -> Iterator[Tensor]:
    """A tensor and all that it comes from, each after its own sources.

    It does not recurse, because a chain of layers may be longer than the recursion limit.
    """
    seen, pending = {last}, [(last, iter(sources(last)))]
    while pending:
        source = next((each for each in pending[-1][1] if each not in seen), None)
        if source is None:
            yield pending.pop()[0]
        else:
            seen.add(source)
            pending.append((source, iter(sources(source))))


def followed_inputs(tensor: Tensor) -> Sequence[Tensor] | None:
    """The inputs of the layer that makes a tensor, or None if that layer cannot be followed."""
    layer = tensor.producer
    if layer is None or _rule_for(type(layer.descriptor)) is None:  # type: ignore[arg-type]
        return None
    return layer.inputs if is_small(tensor) and all(map(is_small, layer.inputs)) else None


def _follow(tensor: Tensor, found: dict[Tensor, Elements]) -> Elements:
    if tensor.constant:
        return _as_elements(tensor.value)
    layer, result = tensor.producer, None
    if layer and (inputs := followed_inputs(tensor)) is not None:
        rule = _rule_for(type(layer.descriptor))  # type: ignore[arg-type]
        assert rule
        result = rule(layer, tensor, [found[each] for each in inputs])
    return result or [None] * index(tensor.size)


def _as_elements(values: Array) -> Elements:
    return (values.astype(np.uint8) if values.dtype == bool else values).ravel().tolist()


def _is_plain(element: Element) -> bool:
    return type(element) in (int, float)


def _positions(tensor: Tensor, first: int = 0) -> Array:
    return np.arange(first, first + example(tensor.size)).reshape(example(tensor.shape))


def _held_sizes(layer: Layer, output: Tensor, inputs: list[Elements]) -> Elements:
    assert isinstance(layer.descriptor, layers.SizesDescriptor)
    return layer.descriptor.sizes


def _reshaped(layer: Layer, output: Tensor, inputs: list[Elements]) -> Elements:
    return inputs[0]


def _moved(
    layer: Layer, output: Tensor, inputs: list[Elements], indices: int | None = None
) -> Elements | None:
    """Run a layer that only moves elements on their numbers. Input `indices` keeps its values."""
    descriptor, pool = layer.descriptor, list[Element]()
    if holds_sizes(descriptor) or getattr(descriptor, "function", "update") != "update":
        return None
    if isinstance(descriptor, layers.PadDescriptor):
        pool += _as_elements(np.array(descriptor.value).astype(output.dtype.numpy))
        descriptor = attrs.evolve(descriptor, value=0)
    arrays = []
    for position, (tensor, elements) in enumerate(zip(layer.inputs, inputs, strict=True)):
        if position != indices:
            arrays.append(_positions(tensor, len(pool)))
            pool += elements
        elif all(map(_is_plain, elements)):
            arrays.append(np.array(elements, tensor.dtype.numpy).reshape(example(tensor.shape)))
        else:
            return None
    if all(each is None for each in pool):
        return None
    infos = [TensorInfo(each.shape, each.dtype) for each in arrays]
    try:
        results = fold_layer(descriptor, infos, descriptor.infer(infos), arrays)
    except InputError:  # an index is out of range, which the run will report
        return None
    [moved] = (x for x, each in zip(results, layer.outputs, strict=True) if each is output)
    return [pool[position] for position in moved.ravel()]


def _computed(layer: Layer, output: Tensor, inputs: list[Elements]) -> Elements | None:
    """Apply an elementwise layer to one element after another."""
    if not all(any(each is not None for each in elements) for elements in inputs):
        return None
    descriptor, types = layer.descriptor, tuple(each.dtype for each in layer.inputs)
    if isinstance(descriptor, FormulaDescriptor):
        formula = trace(lambda *x: descriptor.formula(*x).cast(output.dtype), len(inputs))
    else:
        assert isinstance(descriptor, layers.ElementwiseDescriptor)
        formula = descriptor.expression
    expression, shape = typed(formula, types), example(output.shape)
    columns = [
        [elements[position] for position in np.broadcast_to(_positions(tensor), shape).ravel()]
        for tensor, elements in zip(layer.inputs, inputs, strict=True)
    ]
    return [
        _one_element(expression, [column[position] for column in columns], position)
        for position in range(example(output.size))
    ]


def _one_element(expression: Expression, inputs: Elements, position: int) -> Element:
    results: list[Element] = []
    for number, step in enumerate(expression.steps):
        dtype = expression.type_of(number)
        if step.operation == "input":
            results.append(inputs[int(step.value)])
        elif step.operation == "index":
            results.append(position)
        elif step.operation == "constant":
            results.append(_constant(step.value, dtype))
        else:
            operands = [results[each] for each in step.operands]
            types = [expression.type_of(each) for each in step.operands]
            results.append(_result(step.operation, operands, types, dtype))
    return results[-1]


def _constant(value: Any, dtype: DataType) -> Element:
    if type(value) is Size:
        return _result("cast", [value], [DataType.INT64], dtype)
    return _as_elements(np.array(value, dtype.numpy))[0]


def _result(operation: str, operands: list[Any], types: list[DataType], dtype: DataType) -> Element:
    if operation == "where" and _is_plain(operands[0]):
        return operands[1 if operands[0] else 2]
    if not is_complete(operands) or dtype.is_storage_only:
        return None
    if not dtype.is_float and not any(each.is_float for each in types):
        result = integer_result(operation, operands, dtype)
    elif not all(map(_is_plain, operands)):
        return float_result(operation, operands, dtype)
    else:
        result = None
    if result is not None or not all(map(_is_plain, operands)):
        return result
    steps = [Step("input", value=i, dtype=each) for i, each in enumerate(types)]
    steps.append(Step(operation, range(len(types)), dtype=dtype))
    arrays = [np.array(value, each.numpy) for value, each in zip(operands, types, strict=True)]
    return _as_elements(evaluate(Expression(steps, len(types)), arrays))[0]


_FOLDS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def _reduced(layer: Layer, output: Tensor, inputs: list[Elements]) -> Elements | None:
    """Floats are left alone, because the order of their sum is not defined."""
    descriptor, [x], [elements] = layer.descriptor, layer.inputs, inputs
    assert isinstance(descriptor, layers.ReduceDescriptor)
    operation, dtype = _FOLDS.get(descriptor.operation), output.dtype
    if not operation or not elements or x.dtype is not dtype or dtype.is_float:
        return None
    if dtype is DataType.BOOLEAN and operation == "add":
        operation = "max"
    axes = descriptor.axes_of(descriptor.axes, x.rank)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = _positions(x).transpose(*kept, *axes).reshape(example(output.size), -1)

    def combined(a: Element, b: Element) -> Element:
        return _result(operation, [a, b], [dtype, dtype], dtype)

    return [functools.reduce(combined, (elements[position] for position in row)) for row in rows]


_Rule = Callable[[Layer, Tensor, list[Elements]], Elements | None]
_RULES: dict[type, _Rule] = {
    layers.SizesDescriptor: _held_sizes,
    layers.ReshapeDescriptor: _reshaped,
    layers.ElementwiseDescriptor: _computed,
    FormulaDescriptor: _computed,
    layers.ReduceDescriptor: _reduced,
    **dict.fromkeys(
        (
            StridedCopyDescriptor,
            layers.ConcatDescriptor,
            layers.PadDescriptor,
            layers.SplitDescriptor,
            layers.StackDescriptor,
            layers.StridedSliceDescriptor,
        ),
        _moved,
    ),
    **dict.fromkeys(
        (
            layers.GatherDescriptor,
            layers.GatherElementsDescriptor,
            layers.GatherNdDescriptor,
            layers.ScatterElementsDescriptor,
            layers.ScatterNdDescriptor,
        ),
        functools.partial(_moved, indices=1),
    ),
}


@functools.cache
def _rule_for(kind: type) -> _Rule | None:
    return next((_RULES[base] for base in kind.__mro__ if base in _RULES), None)
