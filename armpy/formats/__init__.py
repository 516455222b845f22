"""Model files: each format turns a file and its input shapes into a network.

`read_model` tells a file's format and gives a `Model`. `onnx` and `tflite` are the importers, and
`common` holds what they share. `saved` reads and writes armpy's own format.
"""

from armpy.formats.model import Model, NetworkModel, TensorSpec
from armpy.formats.reading import ModelSource, read_model

__all__ = ["Model", "ModelSource", "NetworkModel", "TensorSpec", "read_model"]
