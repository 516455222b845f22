"""Runs the Python blocks of each page, in order, as one program.

The program runs in an empty folder with `model.onnx`, whose one input, "input", takes the array
`x`. A block that follows a line `<!-- not run: WHY -->` is left out.
"""

import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\s*)?^```python\n((?s:.*?))^```", re.MULTILINE)
PRELUDE = "import numpy; x = numpy.zeros((1, 1, 8, 8), 'float32'); del numpy"


def program(page):
    """The page's code, on the lines where the page has it."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if not block[1]:
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if program(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, request):
    code = program(page)
    if "GpuAcc" in re.sub("#.*", "", code):
        request.getfixturevalue("opencl")
    model = onnx.load(ROOT / "docs/examples/digits.onnx")
    for node in model.graph.node:
        node.input[:] = ["input" if name == "image" else name for name in node.input]
    model.graph.input[0].name = "input"
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "page.py").write_text(PRELUDE + code, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
