"""Keeps compiled templates between processes, since Mako takes some 20 ms to compile each."""

from __future__ import annotations

import importlib.util
import marshal
import sys
import types
from pathlib import Path
from typing import Any, cast

from armpy_opencl.compile import disk_cache

# Mako would load much of Pygments, 5 MB, only to colour error pages. It does without if it must.
_COLOURING = "mako.ext.pygmentplugin"
_is_blocked = sys.modules.setdefault(_COLOURING, cast(Any, None)) is None
try:
    import mako
    from mako.lookup import TemplateLookup
    from mako.template import ModuleTemplate, Template
finally:
    if _is_blocked:
        del sys.modules[_COLOURING]


class CachingLookup(TemplateLookup):
    """Finds templates by file name. The cache's key is a template's text, and not its time."""

    def __init__(self, folders: list[Path]) -> None:
        super().__init__(list(map(str, folders)), strict_undefined=True, filesystem_checks=False)
        self._searched: set[str] = set()

    def get_template(self, uri: str) -> Template:
        if uri not in self._searched:
            paths = (Path(folder, uri) for folder in self.directories)
            if path := next(filter(Path.is_file, paths), None):
                self.put_template(uri, self._template(uri, path))
            self._searched.add(uri)
        return super().get_template(uri)

    def _template(self, uri: str, path: Path) -> Template:
        text = path.read_text("utf-8")
        key = f"template {mako.__version__} {importlib.util.MAGIC_NUMBER.hex()} {uri} {text}"
        if stored := disk_cache.load_code(key):
            source, code = marshal.loads(stored)
            module = types.ModuleType(code.co_filename)
            exec(code, vars(module))
            return ModuleTemplate(
                module,
                template_filename=str(path),
                module_source=source,
                template_source=text,
                lookup=self,
            )
        template = Template(text, str(path), uri, lookup=self, strict_undefined=True)
        code = compile(template.code, template.module_id, "exec", dont_inherit=True)
        disk_cache.store(key, marshal.dumps((template.code, code)))
        return template
