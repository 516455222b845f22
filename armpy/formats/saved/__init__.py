"""The .armpy format, which docs/reference/saved-format.md describes."""

import importlib
from typing import TYPE_CHECKING, Any

from armpy.formats.saved.model import SavedModel

__all__ = ["SavedModel", "convert", "save_model"]

if TYPE_CHECKING:
    from armpy.formats.saved.converting import convert
    from armpy.formats.saved.writing import save_model
else:

    def __getattr__(name: str) -> Any:
        """Writing needs cattrs, which is slow to import. A file whose plan is cached does not."""
        if module := {"convert": "converting", "save_model": "writing"}.get(name):
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
