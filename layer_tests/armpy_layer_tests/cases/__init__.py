"""The cases, in folders that follow the families of `armpy.layers`.

Each module yields its cases from a function `cases()`, and is found without being listed. A
family's `operands.py` has no cases: it holds the inputs that its neighbours share.
"""

import functools
import importlib
import pkgutil

from armpy_layer_tests.case import LayerCase


@functools.cache
def all_cases() -> tuple[LayerCase, ...]:
    """Every built-in layer case. A case's arrays are made only when it runs."""
    names = (
        module.name
        for module in pkgutil.walk_packages(__path__, f"{__name__}.")
        if not (module.ispkg or module.name.endswith(".operands"))
    )
    return tuple(case for name in names for case in importlib.import_module(name).cases())
