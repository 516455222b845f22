"""A template is compiled once for each text that it has."""

import sys

import pytest

from armpy_opencl.compile import template_cache
from armpy_opencl.compile.template_cache import CachingLookup


def test_a_later_process_compiles_only_the_templates_that_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "outer").write_text('<%def name="body()">${x}<%include file="inner"/></%def>')
    (tmp_path / "inner").write_text(" + 1")

    def render(**names):
        return CachingLookup([tmp_path]).get_template("outer").get_def("body").render(**names)

    assert render(x="a") == "a + 1"
    (tmp_path / "inner").write_text(" + 2")
    assert render(x="b") == "b + 2"
    monkeypatch.setattr(template_cache, "Template", None)
    assert render(x="c") == "c + 2"
    with pytest.raises(NameError, match="'x' is not defined"):
        render()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs permissions")
def test_code_that_anyone_could_have_written_is_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMPY_CACHE_DIR", str(tmp_path))
    (tmp_path / "page").write_text("text")
    CachingLookup([tmp_path]).get_template("page")
    [entry] = (tmp_path / "opencl").iterdir()
    entry.chmod(0o666)
    monkeypatch.setattr(template_cache, "ModuleTemplate", pytest.fail)
    assert CachingLookup([tmp_path]).get_template("page").render() == "text"
