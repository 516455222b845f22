"""Where caches lie: in the user's own folder, and in the bundles that this process has opened."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs

_shipped: list[Path] = []


def own() -> Path:
    """The only folder that is written to."""
    return Path(os.environ.get("ARMPY_CACHE_DIR") or platformdirs.user_cache_dir("armpy"))


def shipped() -> tuple[Path, ...]:
    """Folders like `own`, which are read where that lacks an entry."""
    return tuple(_shipped)


def trust(folder: Path) -> None:
    """Add a folder to `shipped`. From now on, the process may run code from it."""
    if folder not in _shipped:
        _shipped.append(folder)
