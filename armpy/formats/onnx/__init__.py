"""The ONNX importer.

`parsing` turns a file into a `graph` once, and `building` adds that graph to a network for each set
of input shapes. Each operator is a function in `operators/`, which `registration` finds by name.
"""

from armpy.formats.onnx.model import OnnxModel

__all__ = ["OnnxModel"]
