"""Writes docs/reference/operators.md from the importers' own tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import onnx
import tflite

import armpy.formats.onnx.operators  # fills ONNX's table
import armpy.formats.tflite.operators  # noqa: F401 - fills TFLite's table
from armpy.formats.common.signatures import OperatorFunction
from armpy.formats.onnx.operators.retired import RETIRED
from armpy.formats.onnx.registration import _OPERATORS as ONNX_OPERATORS
from armpy.formats.onnx.schemas import find_schema
from armpy.formats.onnx.versions import NEWEST_IR_VERSION, NEWEST_OPSETS
from armpy.formats.tflite.flatbuffer import member_names
from armpy.formats.tflite.registration import BUILTIN_OPERATORS, CUSTOM_OPERATORS

PAGE = Path(__file__).parents[1] / "docs/reference/operators.md"
MARK = "<!-- tools/operator_tables.py writes the rest of this page. -->\n"
NEWEST_OPSET = NEWEST_OPSETS[""]
NOT_OPERATORS = {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
#: The families whose headings are not simply their modules' names.
FAMILY_NAMES = {
    "block_quantized": "Block-quantised weights",
    "gather_scatter": "Gather and scatter",
    "multi_head_attention": "Multi-head attention",
    "normalization": "Normalisation and softmax",
    "random_bits": "StableHLO",
    "qlinear": "QLinear",
    "stablehlo": "StableHLO",
    "quantization": "Quantisation",
}
#: The first pattern that matches an operator's name gives the reason for which it is refused.
REASONS = {
    "No strings or hash tables": "HASHTABLE.*|SKIP_GRAM|LSH_PROJECTION|String.*|Regex.*",
    "LiteRT has no kernel for them either": "CALL|DELEGATE|CONCAT_EMBEDDINGS|STABLEHLO_.*",
    "Not implemented": ".*",
}


def family_of(operator: OperatorFunction) -> str:
    """The name of the operator's module, as a heading."""
    function = getattr(operator.function, "func", operator.function)
    module = function.__module__.rpartition(".")[2]
    return FAMILY_NAMES.get(module, module.replace("_", " ").capitalize())


def table(heading: str, groups: Mapping[str, Iterable[str]]) -> str:
    rows = [
        f"| {label} | {', '.join(sorted(names))} |\n" for label, names in groups.items() if names
    ]
    return "".join([f"| {heading} | Operators |\n| --- | --- |\n", *rows])


def refusals(names: Iterable[str]) -> str:
    groups: dict[str, list[str]] = {reason: [] for reason in REASONS}
    for name in names:
        groups[next(why for why, rule in REASONS.items() if re.fullmatch(rule, name))].append(name)
    return table("Why refused", groups)


def tflite_section() -> list[str]:
    families = defaultdict(list)
    for name, operator in BUILTIN_OPERATORS.items():
        families[family_of(operator)].append(name)
    known = set(member_names(tflite.BuiltinOperator).values()) - NOT_OPERATORS
    return [
        f"## TFLite\n\n{len(BUILTIN_OPERATORS)} built-in operators run.\n",
        table("Family", {**dict(sorted(families.items())), "Custom": CUSTOM_OPERATORS}),
        refusals(known - set(BUILTIN_OPERATORS)),
    ]


def onnx_section() -> list[str]:
    domains: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (domain, name), versions in ONNX_OPERATORS.items():
        domains[domain][family_of(versions[0])].append(name)
    others = {
        each.name: schema
        for each in onnx.defs.get_all_schemas()
        if not each.domain and ("", each.name) not in ONNX_OPERATORS
        if (schema := find_schema("", each.name, NEWEST_OPSET))
    }
    functions = {name for name, schema in others.items() if schema.is_function}
    return [
        f"## ONNX\n\nUp to IR version {NEWEST_IR_VERSION}, opset {NEWEST_OPSET} and version "
        f"{NEWEST_OPSETS['com.microsoft']} of com.microsoft. Anything newer is refused,\n"
        "and so is an opset that the installed `onnx` does not have.\n",
        table("Family", dict(sorted(domains[""].items()))),
        "Early versions of ONNX had these on trial. They run in any opset that lacks them:\n",
        table("Family", domains[RETIRED]),
        "ONNX Runtime's own operators, in the domain com.microsoft:\n",
        table("Family", dict(sorted(domains["com.microsoft"].items()))),
        "ONNX defines the following by other operators. Each runs if armpy has those.\n",
        table("Domain", {"ai.onnx": functions}),
        refusals(others.keys() - functions),
    ]


def current_page() -> str:
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return "\n".join([introduction + MARK, *tflite_section(), *onnx_section()])


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
