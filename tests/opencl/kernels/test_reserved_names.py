"""PoCL compiles some names that other drivers refuse."""

import re
from pathlib import Path

import armpy_opencl


def test_no_template_uses_a_type_name_that_opencl_reserves_and_pocl_allows():
    templates = list(Path(armpy_opencl.__file__).with_name("kernels").rglob("*.mako"))
    code = re.sub("##.*", "", "".join(each.read_text() for each in templates))
    assert "__kernel" in code
    assert not re.findall(r"\b(?:quad\d*|complex|imaginary|bool\d+|half\d+)\b", code)
