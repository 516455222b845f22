"""Writes a model's graph in Graphviz's DOT language."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from armpy.formats import TensorSpec
from armpy.formats.outline import OperatorOutline
from armpy.network import Placement
from armpy.tensor import TensorInfo

_LONGEST_LINE = 100
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def to_dot(
    operators: Sequence[OperatorOutline],
    inputs: Mapping[str, TensorSpec],
    outputs: Mapping[str, TensorSpec],
    tensors: Mapping[str, TensorInfo],
    placement: Sequence[Placement],
) -> str:
    """Nodes are numbered, so a model's names appear in labels alone. Weights are left out."""
    backends: dict[str, dict[str, None]] = {}
    for each in placement:
        backends.setdefault(each.name, {})[each.backend] = None
    nodes: list[tuple[str, list[str], Sequence[str], Sequence[str]]]
    nodes = [("oval", [name, str(spec)], (), [name]) for name, spec in inputs.items()]
    nodes += [
        ("box", [each.kind, each.name, *backends.get(each.name, ())], each.inputs, each.outputs)
        for each in operators
    ]
    nodes += [("oval", [name, str(spec)], [name], ()) for name, spec in outputs.items()]

    writers = {name: number for number, (*_, written) in enumerate(nodes) for name in written}
    lines = ["digraph model {"]
    for number, (shape, text, read, _) in enumerate(nodes):
        lines.append(f"  n{number} [shape={shape}, label={_label(text)}];")
        for name in dict.fromkeys(read):
            if name and name in writers:
                sizes = [" x ".join(map(str, tensors[name].shape))] if name in tensors else []
                lines.append(f"  n{writers[name]} -> n{number} [label={_label(sizes)}];")
    return "\n".join([*lines, "}", ""])


def _label(lines: Sequence[str]) -> str:
    return '"' + "\\n".join(map(_escaped, lines)) + '"'


def _escaped(text: str) -> str:
    if len(text) > _LONGEST_LINE:  # converters join the names of all that they fuse
        text = f"{text[:_LONGEST_LINE]}..."
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in text).translate(_ESCAPES)
