"""The docstrings are the API reference: their examples run, and they describe every parameter."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import attrs
import numpy as np
import pytest

import armpy
from armpy.backend import registry
from test_interface import CLASSES, public_objects

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "armpy", *ROOT.glob("*/armpy_*")]


def modules_with_examples():
    for package in PACKAGES:
        for path in sorted(package.rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                parts = path.relative_to(package.parent).with_suffix("").parts
                yield ".".join(parts).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run_without_a_device(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reference_alone = {"cpuref": registry._entries()["cpuref"]}
    monkeypatch.setattr(registry, "_entries", lambda: reference_alone)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    # An example sees none of its module's names, because its reader would not have them either.
    scope = {"armpy": armpy, "np": np}
    for example in doctest.DocTestFinder().find(importlib.import_module(name), globs=scope):
        runner.run(example, out=report.append)
    assert runner.tries, "doctest finds none of this module's examples"
    assert not runner.failures, "".join(report)


def documented_objects():
    """The public classes and functions, and the classes' public methods and properties."""
    for name, value in public_objects():
        if callable(value):
            yield name, value
        if inspect.isclass(value):
            for key in CLASSES.get(value.__name__, (False, []))[1]:
                member = getattr(value, key, None)
                if inspect.isroutine(member) or isinstance(member, property):
                    yield f"{name}.{key}", member


def names_to_describe(value):
    if not inspect.isclass(value):
        return list(inspect.signature(value).parameters) if callable(value) else []
    names = [field.name for field in attrs.fields(value)] if attrs.has(value) else []
    constructed, members = CLASSES.get(value.__name__, (False, []))
    if constructed:
        names += inspect.signature(value).parameters
    # A plain attribute has no docstring of its own, so its class describes it.
    return names + [key for key in members if not hasattr(getattr(value, key, None), "__get__")]


def undescribed(value):
    """The parameters and fields that have no `name:` entry in the docstring."""
    described = re.findall(r"^\s*\**(\w+)(?: \(.*\))?:", value.__doc__ or "", re.MULTILINE)
    return {x for x in names_to_describe(value) if x[0] != "_"} - {"self", "cls", *described}


def test_a_missing_entry_is_noticed():
    def resize(image, *sizes, method="linear"):
        """Resize an image by some method.

        Args:
            *sizes: The new sizes.
        """

    assert undescribed(resize) == {"image", "method"}


@pytest.mark.parametrize("package", sorted({x.rpartition(".")[0] for x, _ in public_objects()}))
def test_every_parameter_and_field_is_described(package):
    own = {name for name, _ in public_objects() if name.rpartition(".")[0] == package}
    faults = []
    for name, value in documented_objects():
        if own.isdisjoint({name, name.rpartition(".")[0]}):
            continue
        if not value.__doc__:
            faults.append(f"{name} has no docstring")
        elif missing := undescribed(value):
            faults.append(f"{name} does not describe {', '.join(sorted(missing))}")
    assert not faults, "\n".join(faults)
