"""The conventions of the templates in kernels/."""

import re
from pathlib import Path

import pytest

import armpy_opencl

TEMPLATES = sorted(Path(armpy_opencl.__file__).parent.glob("kernels/*/*.cl.mako"))


def test_names_are_unique_across_the_folders():
    """A launch names no folder, so one template would hide the other."""
    names = [template.name for template in TEMPLATES]
    assert names
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    "template",
    [each for each in TEMPLATES if '"body()"' in each.read_text()],
    ids=lambda template: template.name,
)
def test_a_kernel_starts_by_listing_its_arguments(template):
    header = re.match(r"(##.*\n)*", template.read_text())[0]
    assert "## Buffers" in header
    assert "## Scalars" in header
