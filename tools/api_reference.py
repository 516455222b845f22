"""A MkDocs hook that adds a page of API reference for each public module.

mkdocstrings fills the pages from the docstrings. The names come from the record of the public
interface, so the site shows nothing internal.
"""

from __future__ import annotations

import json
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_RECORD = Path(__file__).parents[1] / "tests/interface.txt"
_MARKER = "<!-- tools/api_reference.py lists the modules here when the site is built. -->"
_HEADING_ALONE = {
    "members": False,
    **{
        f"show_docstring_{section}": False
        for section in ("description", "attributes", "parameters", "raises", "examples")
    },
}


def _recorded() -> dict[str, str]:
    """By each public dotted name, the rest of its line: a signature, or an enum's values."""
    lines = re.findall(r"^(armpy[\w.]+)(.*)", _RECORD.read_text("utf-8"), re.MULTILINE)
    # "X is Y" records a second name for a class, which is shown under its first.
    return {path: rest for path, rest in lines if not rest.startswith(" is ")}


def _is_class(path: str) -> bool:
    name = path.rpartition(".")[2]
    return name[0].isupper() and not name.isupper()


def _names_in(owner: str) -> list[str]:
    parts = (path.rpartition(".") for path in _recorded())
    return [name for parent, _, name in parts if parent == owner]


def _modules() -> list[str]:
    owners = {path.rpartition(".")[0] for path in _recorded()}
    return sorted(owner for owner in owners if not _is_class(owner))


def _docstring(path: str, **options: object) -> str:
    return f"::: {path}\n    options: {json.dumps(options)}"


def _class_blocks(path: str, recorded: str) -> list[str]:
    """The constructor comes from the record, since mkdocstrings cannot see one that attrs makes."""
    blocks = [_docstring(path, **_HEADING_ALONE)]
    if recorded:
        blocks.append(f"```python\n{path.rpartition('.')[2]}{recorded}\n```")
    members = _names_in(path)
    body = _docstring(
        path,
        show_root_heading=False,
        show_root_toc_entry=False,
        heading_level=3,
        # A filter leaves out attributes with no docstring of their own: the class describes those.
        filters=[f"^({'|'.join(members)})$"],
        inherited_members=members,
    )
    return [*blocks, body]


def _page(module: str) -> str:
    recorded, modules = _recorded(), _modules()
    blocks = [_docstring(module, members=False, heading_level=1, show_root_full_path=True)]
    for name in _names_in(module):
        path = f"{module}.{name}"
        if _is_class(path):
            blocks += _class_blocks(path, recorded[path])
        elif path not in modules:
            blocks.append(_docstring(path))
    return "\n\n".join(blocks) + "\n"


def on_config(config: MkDocsConfig) -> None:
    assert config.nav is not None
    config.nav.append({"API reference": [{name: f"api/{name}.md"} for name in _modules()]})


def on_files(files: Files, config: MkDocsConfig) -> None:
    for module in _modules():
        files.append(File.generated(config, f"api/{module}.md", content=_page(module)))


def on_page_markdown(markdown: str, **_: object) -> str:
    links = [f"- [`{module}`](../api/{module}.md)" for module in _modules()]
    return markdown.replace(_MARKER, "\n".join(links))
