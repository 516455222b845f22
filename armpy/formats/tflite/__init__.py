"""The importer for TFLite (LiteRT) files."""

from armpy.formats.tflite.model import TfliteModel

__all__ = ["TfliteModel"]
