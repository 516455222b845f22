"""The ONNX importer: a file is parsed once into a graph, which builds a network for each shape."""

from armpy.formats.onnx.model import OnnxModel

__all__ = ["OnnxModel"]
