"""The cases. Each module here covers one family of layers, and yields them from `cases()`."""

import functools
import importlib
import pkgutil

from armpy_layer_tests.case import LayerCase


@functools.cache
def all_cases() -> tuple[LayerCase, ...]:
    """Every case. Their arrays are made only when they run."""
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return tuple(case for name in names for case in importlib.import_module(name).cases())
