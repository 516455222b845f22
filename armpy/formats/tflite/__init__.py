"""The importer for TFLite (LiteRT) files.

`parsing` turns a file into `records` once, and `building` adds those to a network for each set of
input shapes. Each operator is a function in `operators/`, which `registration` finds by name.
"""

from armpy.formats.tflite.model import TfliteModel

__all__ = ["TfliteModel"]
