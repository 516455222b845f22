"""Turns `y[mask] = x[mask]`, as PyTorch exports it, into a Where.

The exporter lists the mask's positions, gathers from `x` and scatters into `y`. A run would have to
read the number of positions back, and a mask that is all false would need a plan of its own. This
works on nodes, because a network cannot drop a reading once it has one.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import attrs

from armpy.formats.onnx.graph import Graph, Node
from armpy.formats.onnx.operators.arithmetic import where
from armpy.formats.onnx.registration import Operator
from armpy.sizes import same
from armpy.tensor import TensorInfo

#: What the exporter puts between the mask and the scatter.
_PARTS = {"Gather", "GatherND", "NonZero", "Reshape", "Shape", "Slice", "Transpose", "Unsqueeze"}

_Producers = Mapping[str, Node]


def with_masked_copies(nodes: Sequence[Node], outputs: Collection[str]) -> Sequence[Node]:
    producers = {node.outputs[0]: node for node in nodes if node.schema and node.outputs}
    changed = [_masked_copy(node, producers, nodes) or node for node in nodes]
    return nodes if changed == list(nodes) else _needed(changed, outputs)


def _masked_copy(scatter: Node, producers: _Producers, nodes: Sequence[Node]) -> Node | None:
    """One node for the whole assignment. It builds the original ones if the shapes differ."""
    if scatter.kind != "ScatterND" or not scatter.schema:
        return None
    target, indices, updates = scatter.inputs
    # The updates number as many as the positions, so a valid Slice without steps keeps them all.
    while (cut := producers.get(updates)) and cut.kind in ("Reshape", "Slice"):
        if any(cut.inputs[4:]):
            return None
        updates = cut.inputs[0]
    gather = producers.get(updates)
    if not gather or gather.kind != "GatherND" or gather.attributes.get("batch_dims"):
        return None
    x, mask = gather.inputs[0], _mask_of(gather.inputs[1], producers)
    written = _mask_of(indices, producers)
    expand = producers.get(written or "")
    is_same_mask = written == mask or (
        expand and (expand.kind, expand.inputs[0]) == ("Expand", mask)
    )
    if not mask or not is_same_mask or scatter.attributes.get("reduction", "none") != "none":
        return None

    ends = {target, x, mask}
    parts = (node for node in nodes if node.kind in _PARTS and ends.isdisjoint(node.outputs))
    original = Graph([], scatter.outputs, {}, _needed([*parts, scatter], scatter.outputs))
    names = list(dict.fromkeys([mask, x, target, *original.captured]))
    selection = attrs.evolve(
        scatter,
        kind="Where",
        inputs=[mask, x, target],
        attributes={},
        schema=None,
        implementation=Operator(where, 1),
    )

    def body(infos: tuple[TensorInfo | None, ...]) -> Graph:
        fits = _is_selection(*(infos[names.index(name)] for name in selection.inputs))
        return attrs.evolve(original, inputs=names, nodes=[selection] if fits else original.nodes)

    return attrs.evolve(scatter, inputs=names, attributes={}, schema=None, implementation=body)


def _mask_of(indices: str, producers: _Producers) -> str | None:
    """The tensor whose nonzero positions these are, one in each row."""
    turn = producers.get(indices)
    if not turn or turn.kind != "Transpose" or turn.attributes.get("perm", (1, 0)) != (1, 0):
        return None
    search = producers.get(turn.inputs[0])
    return search.inputs[0] if search and search.kind == "NonZero" else None


def _is_selection(mask: TensorInfo | None, x: TensorInfo | None, y: TensorInfo | None) -> bool:
    if not (mask and x and y) or x.dtype is not y.dtype or x.dtype.is_half:
        return False
    return mask.rank > 0 and same(mask.shape, x.shape) and same(mask.shape, y.shape)


def _needed(nodes: Sequence[Node], outputs: Collection[str]) -> list[Node]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(filter(None, node.outputs)):
            wanted.update(node.names_read)
            kept.append(node)
    return kept[::-1]
