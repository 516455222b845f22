"""A MkDocs hook that adds a page of API reference for each public module.

mkdocstrings fills the pages from the docstrings. The names come from the record of the public
interface, so the site shows nothing internal.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_RECORD = Path(__file__).parents[1] / "tests/interface.txt"
_MARKER = "<!-- tools/api_reference.py lists the modules here when the site is built. -->"


def _public_names() -> dict[str, dict[str, list[str]]]:
    """Each public module's names, each with its public members."""
    # A line "X is Y" records a second name for a class, which is shown under its first.
    lines = [x for x in _RECORD.read_text("utf-8").splitlines() if " is " not in x]
    paths = re.findall(r"^armpy[\w.]+", "\n".join(lines), re.MULTILINE)
    modules: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for path in paths:
        owner, _, name = path.rpartition(".")
        module, _, cls = owner.rpartition(".")
        if cls[0].isupper():
            modules[module][cls].append(name)
        else:
            modules[owner][name] = []
    return {
        module: {
            name: members for name, members in names.items() if f"{module}.{name}" not in modules
        }
        for module, names in sorted(modules.items())
    }


def _page(module: str, names: dict[str, list[str]]) -> str:
    blocks = [f"# {module}"]
    for name, members in names.items():
        options = {"members": members or False, "inherited_members": members}
        blocks.append(f"::: {module}.{name}\n    options: {json.dumps(options)}")
    return "\n\n".join(blocks) + "\n"


def on_config(config: MkDocsConfig) -> None:
    assert config.nav is not None
    config.nav.append({"API reference": [f"api/{module}.md" for module in _public_names()]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for module, names in _public_names().items():
        files.append(File.generated(config, f"api/{module}.md", content=_page(module, names)))


def on_page_markdown(markdown: str, **_: object) -> str:
    links = [f"- [`{module}`](../api/{module}.md)" for module in _public_names()]
    return markdown.replace(_MARKER, "\n".join(links))
