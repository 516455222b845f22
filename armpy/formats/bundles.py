"""A bundle is a folder that ships a saved model with its warm caches.

The caches hold machine code. So only the name that the caller gives can make a bundle of a path:
never a file's content, where a link leads, or what lies beside a model.
"""

from __future__ import annotations

import errno
import os
from pathlib import Path

from armpy.caches import folders

SUFFIX = ".bundle"
MODEL_FILE = f"model{SUFFIX}"
CACHES = "caches"
#: Whoever gives such a name expects a file of data, even if an archive has put a folder there.
_DATA_SUFFIXES = (".armpy", ".onnx", ".ort", ".tflite", ".lite", ".pb")


def is_named_as_data(path: Path) -> bool:
    return path.suffix.casefold() in _DATA_SUFFIXES


def model_file(path: Path) -> Path:
    """The file that a model's path stands for. A bundle's caches are used from now on."""
    if os.path.isdir(path) and not is_named_as_data(path):  # noqa: PTH112 - it bears any name
        if not os.path.lexists(path / MODEL_FILE):
            raise OSError(errno.EISDIR, f"it is a folder, and has no {MODEL_FILE}")
        path = path / MODEL_FILE
    if path.suffix == SUFFIX:
        folders.trust(Path(os.path.realpath(path)).with_name(CACHES))
    return path
