"""Compares the public interface with its record, interface.txt, so that a break is seen.

After an intended change, renew the record: python tests/test_interface.py
"""

import enum
import importlib
import inspect
import re
from pathlib import Path

import attrs
import typer

import armpy
from armpy.layers.descriptor import RealValuedDescriptor
from armpy_cli.main import app
from armpy_opencl import OpenClBackend
from armpy_reference import ReferenceBackend

ROOT = Path(__file__).parents[1]
RECORD = Path(__file__).with_name("interface.txt")
MODULES = ("armpy", "armpy.layers", "armpy.analysis", "armpy.onnx_backend", "armpy_layer_tests")
BASE_DESCRIPTORS = (armpy.Descriptor, RealValuedDescriptor)
FURTHER_NAMES = {
    "armpy.backend": ["HostTensorHandle", "WorkloadTime"],
    "armpy.formats.saved": ["convert"],
    "armpy.layers.descriptor": ["RealValuedDescriptor"],
    "armpy_opencl.tuning": ["LayerReport", "TuningReport", "tune"],
}


def public_objects():
    exported = {module: importlib.import_module(module).__all__ for module in MODULES}
    for module, names in (exported | FURTHER_NAMES).items():
        for name in sorted(names):
            yield f"{module}.{name}", getattr(importlib.import_module(module), name)


def signature(function):
    """Without annotations and addresses, whose text depends on the Python that runs."""
    parameters = inspect.signature(function).parameters.values()
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    return re.sub(r"<([\w.]+): [^>]*>| at 0x\w+", r"\1", text)


def is_ours(value):
    return value.__module__.startswith("armpy")


def describe_class(name, cls):
    if issubclass(cls, enum.Enum):
        yield f"{name}: {' | '.join(member.name for member in cls)}"
        return
    has_constructor = attrs.has(cls) or (inspect.isfunction(cls.__init__) and is_ours(cls.__init__))
    yield f"{name}{signature(cls) if has_constructor else ''}"
    if issubclass(cls, armpy.Descriptor) and cls not in BASE_DESCRIPTORS:
        return  # a layer's interface is its fields
    fields = attrs.fields_dict(cls) if attrs.has(cls) else {}
    members = {key for base in cls.__mro__ if is_ours(base) for key in vars(base)}
    for key in sorted(key for key in members - set(fields) if not key.startswith("_")):
        member = getattr(cls, key)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        abstract = " abstract" if key in getattr(cls, "__abstractmethods__", ()) else ""
        yield f"{name}.{key}{signature(member) if is_method else ''}{abstract}"


def describe_python():
    for name, value in public_objects():
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield f"{name}{signature(value) if callable(value) else ''}"


def describe_settings():
    for backend in (ReferenceBackend, OpenClBackend):
        yield from (f"option {backend.id}.{option}" for option in sorted(backend.option_names))
    folders = ("armpy", "backends", "layer_tests", "tools/armpy_cli")
    source = "".join(x.read_text("utf-8") for top in folders for x in (ROOT / top).rglob("*.py"))
    yield from (f"variable {x}" for x in sorted(set(re.findall(r'"(ARMPY_\w+)"', source))))


def describe_commands():
    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        for parameter in command.params:
            words = ["command armpy", name, *parameter.opts, *parameter.secondary_opts]
            default = "required" if parameter.required else f"= {parameter.default}"
            yield " ".join(filter(None, [*words, default]))


def interface():
    return [*describe_python(), *describe_settings(), *describe_commands()]


def test_the_interface_is_the_recorded_one():
    recorded, actual = set(RECORD.read_text("utf-8").splitlines()), set(interface())
    changes = [f"- {x}" for x in sorted(recorded - actual)] + [f"+ {x}" for x in actual - recorded]
    assert not changes, "\n".join([*changes, "If intended: python tests/test_interface.py"])


def test_the_manual_names_every_option_and_variable():
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    names = [re.split("[ .]", line)[-1] for line in describe_settings()]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [x.name for x in ROOT.glob("docs/*.md") if f"(docs/{x.name})" not in readme] == []


if __name__ == "__main__":
    RECORD.write_text("\n".join(interface()) + "\n", encoding="utf-8")
