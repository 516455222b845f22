"""Rewrites the tables of types in docs/reference/layers.md. It needs an OpenCL device."""

import itertools
from collections import defaultdict
from pathlib import Path

import armpy
from armpy_layer_tests import LayerCase, Refusal, all_cases
from armpy_layer_tests.operands import ALL_TYPES, FLOATS, INTEGERS, QUANTIZED, ElementType, TypeLike

PAGE = Path(__file__).parents[1] / "docs/reference/layers.md"
MARK = "<!-- tools/layer_table.py writes the rest of this page. -->\n"
BACKENDS = ("CpuRef", "GpuAcc")
GROUPS = {"all": ALL_TYPES, "floats": FLOATS, "integers": INTEGERS, "quantised": QUANTIZED}
#: The input that has the values' type, in the layers where that is not the first.
VALUES_AT = {"BlockQuantizedGather": 2, "OneHot": 1, "Where": 1}


def retyped(case: LayerCase, kind: TypeLike) -> armpy.WorkloadInfo | None:
    """The case's tensors with its values in another type, or None if that is invalid or empty."""
    layer, element = case.make_descriptor(), ElementType.of(kind)
    inputs = [each.info for each in case.inputs]
    if not inputs:
        outputs = case.make_arrays().outputs
        return armpy.WorkloadInfo([], outputs) if str(case.output_types[0]) == str(kind) else None
    values = ElementType.of(inputs[VALUES_AT.get(case.layer, 0)])
    inputs = [
        element.info(each.shape, each.constant) if ElementType.of(each) == values else each
        for each in inputs
    ]
    try:
        outputs = layer.resolve_outputs(inputs)
    except armpy.InvalidLayerError:
        return None
    return armpy.WorkloadInfo(inputs, outputs) if any(each.size for each in outputs) else None


def supported_types(backend: str) -> dict[str, set[str]]:
    """By layer, the types in which the backend accepts at least one of its cases."""
    support = armpy.get_backend(backend).get_layer_support()
    types: dict[str, set[str]] = defaultdict(set)
    for case, kind in itertools.product(all_cases(), ALL_TYPES):
        public = hasattr(armpy.layers, f"{case.layer}Descriptor")
        if not public or isinstance(case.expected, Refusal) or str(kind) in types[case.layer]:
            continue
        info = retyped(case, kind)
        if info and not support.why_unsupported(case.make_descriptor(), info):
            types[case.layer].add(str(kind))
    return types


def describe(types: set[str]) -> str:
    names = []
    for name, group in GROUPS.items():
        if types >= (members := set(map(str, group))):
            names.append(name)
            types = types - members
    return ", ".join([*names, *sorted(types)]) or "none"


def family_of(layer: str) -> str:
    """The package that defines the layer, such as "armpy.layers.image"."""
    return getattr(armpy.layers, f"{layer}Descriptor").__module__.rpartition(".")[0]


def section(family: str, rows: list[list[str]]) -> str:
    title, folder = family.rpartition(".")[2].capitalize(), family.replace(".", "/")
    lines = [f"| {' | '.join(row)} |\n" for row in [["Layer", *BACKENDS], ["---"] * 3, *rows]]
    return "".join([f"\n### {title}\n\nDefined in `{folder}/`.\n\n", *lines])


def current_page() -> str:
    columns = [supported_types(backend) for backend in BACKENDS]
    families = defaultdict(list)
    for layer in sorted(columns[0]):
        families[family_of(layer)].append([layer, *(describe(each[layer]) for each in columns)])
    sections = [section(family, families[family]) for family in sorted(families)]
    return "".join([PAGE.read_text(encoding="utf-8").partition(MARK)[0], MARK, *sections])


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
