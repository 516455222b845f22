import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import armpy

TOOL = runpy.run_path(str(Path(__file__).parents[1] / "tools/layer_table.py"))
TEXT = TOOL["PAGE"].read_text(encoding="utf-8")


def test_the_table_is_current(opencl):
    try:
        armpy.run_layer(armpy.layers.ElementwiseUnaryDescriptor("neg"), np.ones(1), backend=opencl)
    except armpy.UnsupportedError:
        pytest.skip("the table is for a device with float64")
    assert TOOL["current_page"]() == TEXT, "run `python tools/layer_table.py`"


def test_the_layers_that_arm_nn_names_map_to_exist():
    page = (TOOL["PAGE"].parents[1] / "guide/coming-from-arm-nn.md").read_text(encoding="utf-8")
    kept, _, renamed = page.partition("keep their names:")[2].partition(".")
    rows = re.findall(r"^\|.*\|(.*)\|$", renamed, re.MULTILINE)
    names = re.findall(r"[A-Z]\w+", kept) + re.findall(r"`([A-Z][A-Za-z0-9]+)[`(]", " ".join(rows))
    assert len(names) > 50
    assert [name for name in names if not hasattr(armpy.layers, f"{name}Descriptor")] == []
