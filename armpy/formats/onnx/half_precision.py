"""Decides where a float16 value is rounded, as ONNX Runtime does on an x86 processor.

ONNX Runtime runs most nodes in float32, and passes float32 from one such node to the next. Exported
models rely on that, for example where a sum of squares exceeds float16. A value is rounded only for
a graph's outputs, for a subgraph, and for a node that has a float16 kernel. Even such a node runs
in float32 if all its neighbours do.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from armpy.formats.onnx.graph import Graph, Node
from armpy.formats.onnx.registration import Operator
from armpy.network import Tensor
from armpy.tensor import DataType

#: The sets below list ONNX Runtime's float16 kernels. These operators have one only in some opsets.
_KERNEL_OPSETS = {
    "Celu": range(28, 2**31),
    "Clip": range(12, 2**31),
    "DequantizeLinear": range(19, 2**31),
    "Dropout": range(12),
    "IsInf": range(20, 2**31),
    "Max": range(12, 2**31),
    "Min": range(12, 2**31),
    "QuantizeLinear": range(19, 2**31),
}
#: Kernels that compute in float32 between their float16 inputs and outputs.
_COMPUTING = {
    "Celu", "DequantizeLinear", "LayerNormalization", "RMSNormalization", "Shrink",
    "SimplifiedLayerNormalization", "com.microsoft.MatMulNBits",
    "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization",
}  # fmt: skip
#: These do so too, but their layers convert by themselves. So a cache is never widened on its way.
_CONVERTING = {
    "Attention", "RotaryEmbedding", "com.microsoft.GroupQueryAttention",
    "com.microsoft.MRotaryEmbedding", "com.microsoft.RotaryEmbedding", "com.microsoft.MoE",
    "com.microsoft.QMoE",
}  # fmt: skip
#: Kernels that have no use for float32, since they mostly move or choose values.
_MOVING = {
    "Clip", "Concat", "Dropout", "Expand", "Flatten", "Gather", "GatherElements", "GatherND",
    "Identity", "Max", "Min", "Mod", "OptionalGetElement", "Reshape", "ReverseSequence", "Round",
    "Scatter", "ScatterElements", "ScatterND", "Sign", "Slice", "Split", "Squeeze", "TensorScatter",
    "Transpose", "Unsqueeze",
}  # fmt: skip
#: Kernels that take float16 whatever their neighbours do.
_ALWAYS_HALF = {
    "BitCast", "If", "IsInf", "IsNaN", "Loop", "Optional", "OptionalHasElement", "QuantizeLinear",
    "Scan", "SequenceConstruct", "SequenceInsert", "SequenceMap", "Shape", "SplitToSequence",
    "com.microsoft.GatherBlockQuantized",
}  # fmt: skip
_CASTS = {"Cast", "CastLike"}
_HALF_KERNELS = _COMPUTING | _CONVERTING | _MOVING | _ALWAYS_HALF | _CASTS
#: ONNX Runtime looks at only the first input of these.
_VARIADIC = {"Concat", "Max", "Min"}


@attrs.frozen(eq=False)
class Unrounded:
    """A float16 tensor, with the float32 tensor that it is rounded from."""

    half: Tensor
    single: Tensor
    #: The model asks for this rounding with a Cast.
    is_cast: bool = False


def as_declared(value: Any) -> Any:
    """A value in the type that the model gives it."""
    return value.half if isinstance(value, Unrounded) else value


class HalfPrecision:
    """Builds the nodes of one graph, each in the precision that ONNX Runtime gives it."""

    def __init__(self, graph: Graph, is_function: bool) -> None:
        self._outputs = set(() if is_function else graph.outputs)
        self._computed = {x for node in graph.nodes if node.inputs for x in node.outputs}
        self._half_readers: defaultdict[str, list[Node]] = defaultdict(list)
        for node in filter(_has_half_kernel, graph.nodes):
            for name in filter(None, node.inputs[:1] if node.kind in _CASTS else node.inputs):
                self._half_readers[name].append(node)
        self._widened: dict[Tensor, Tensor] = {}

    def build(
        self, node: Node, inputs: Sequence[Any], build: Callable[[Sequence[Any]], Sequence[Any]]
    ) -> Sequence[Any]:
        """Build a node and return its results. `build` adds its layers for the inputs given.

        A node that runs in float32 is also built in its declared types, which checks it and gives
        the types of its results. Those layers go unused and are pruned.
        """
        if not isinstance(node.implementation, Operator) and not _has_half_kernel(node):
            return build(inputs)  # a function's nodes take its place, and decide for themselves
        declared = [as_declared(each) for each in inputs]
        results = build(declared)
        if node.kind in _CASTS:
            return [self._cast(node, inputs[0], results[0])]
        if not any(map(_is_half, declared)):
            return results
        if not _has_half_kernel(node) or self._is_between_singles(node, inputs):
            singles = build([self._single(each) for each in inputs])
            return [_typed_like(*pair) for pair in zip(singles, results, strict=True)]
        if node.kind in _COMPUTING:
            singles = build([self._single(each) for each in declared])
            return [as_declared(_typed_like(*pair)) for pair in zip(singles, results, strict=True)]
        return results

    def _single(self, value: Any) -> Any:
        """The value in float32 (single precision), unrounded if possible."""
        if isinstance(value, Unrounded):
            return value.single
        if not _is_half(value):
            return value
        # Readers share one tensor, so that patterns such as a normalisation are recognised.
        if value not in self._widened:
            self._widened[value] = value.cast(DataType.FLOAT32)
        return self._widened[value]

    def _is_between_singles(self, node: Node, inputs: Sequence[Any]) -> bool:
        """Whether the nodes that give it float16, and those that read it, all run in float32."""
        sources = list(zip(node.inputs, inputs, strict=True))
        computed = [
            value
            for name, value in (sources[:1] if node.kind in _VARIADIC else sources)
            if name in self._computed and _is_half(as_declared(value))
        ]
        return (
            self._may_give_singles(node)
            and any(isinstance(each, Unrounded) for each in inputs)
            and all(isinstance(each, Unrounded) and not each.is_cast for each in computed)
        )

    def _may_give_singles(self, node: Node) -> bool:
        """Whether the node may run in float32, because no reader needs its results in float16."""
        is_wanted_half = any(x in self._outputs or x in self._half_readers for x in node.outputs)
        return node.kind not in _ALWAYS_HALF and not is_wanted_half

    def _cast(self, node: Node, source: Any, result: Tensor) -> Any:
        """The result of a Cast.

        ONNX Runtime merges a Cast with the conversions that it inserts itself, which skips a
        rounding. A Cast to float16 that another of the model's Casts reads does round.
        """
        [name, *_], [output] = node.inputs, node.outputs
        if result.dtype.is_storage_only:
            return result
        if isinstance(source, Unrounded) and not source.is_cast:
            stays_inside = result.dtype is DataType.FLOAT32 and output not in self._outputs
            if _is_half(result):
                return attrs.evolve(source, is_cast=True)
            if stays_inside or not self._is_read_as_half(name):
                return source.single.cast(result.dtype)
        elif _is_half(result) and not _is_half(as_declared(source)):
            is_cast_again = any(each.kind in _CASTS for each in self._half_readers.get(output, ()))
            from_single = source.dtype is DataType.FLOAT32
            if not is_cast_again and (from_single or not self._is_read_as_half(output)):
                return Unrounded(result, source.cast(DataType.FLOAT32), is_cast=True)
        return result

    def _is_read_as_half(self, name: str) -> bool:
        """Whether anything but a Cast needs this tensor rounded."""
        return name in self._outputs or any(
            each.kind not in _CASTS and not self._may_give_singles(each)
            for each in self._half_readers.get(name, ())
        )


def _has_half_kernel(node: Node) -> bool:
    opsets = _KERNEL_OPSETS.get(node.kind)
    return node.kind in _HALF_KERNELS and (opsets is None or node.opset in opsets)


def _is_half(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype is DataType.FLOAT16


def _typed_like(single: Any, declared: Any) -> Any:
    """Pair a float32 result with its rounding, if the model declares it as float16."""
    if _is_half(as_declared(declared)) and not _is_half(as_declared(single)):
        return Unrounded(single.cast(DataType.FLOAT16), single)
    return single
