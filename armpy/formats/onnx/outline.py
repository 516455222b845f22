"""Lists an ONNX file's operators and counts its stored values."""

from __future__ import annotations

import math
from collections import Counter

import onnx

from armpy.formats.onnx.node_order import label, names_read
from armpy.formats.outline import OperatorOutline, Outline


def read_outline(main: onnx.GraphProto) -> Outline:
    graphs, parameters = [main], 0
    kinds: Counter[str] = Counter()
    for graph in graphs:
        kinds.update(map(kind_of, graph.node))
        attributes = [each for node in graph.node for each in node.attribute]
        graphs += [each.g for each in attributes if each.HasField("g")]
        stored = [each.t for each in attributes if each.HasField("t")]
        stored += [*graph.initializer, *(each.values for each in graph.sparse_initializer)]
        parameters += sum(math.prod(each.dims) for each in stored)
    operators = [
        OperatorOutline(label(node), kind_of(node), names_read(node), list(node.output))
        for node in main.node
    ]
    return Outline(operators, kinds, parameters)


def kind_of(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
