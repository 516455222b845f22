"""The .armpy format, which docs/reference/saved-format.md describes."""

from armpy.formats.saved.converting import convert
from armpy.formats.saved.model import SavedModel
from armpy.formats.saved.writing import save_model

__all__ = ["SavedModel", "convert", "save_model"]
