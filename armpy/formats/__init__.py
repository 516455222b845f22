"""Model files: each format turns a file into a network.

`read_model` tells a file's format and gives a `Model`. `onnx` and `tflite` are the importers, and
`common` holds what they share. `saved` reads and writes armpy's own format.
"""

from armpy.formats.model import Model, TensorSpec
from armpy.formats.reading import ModelSource, read_model
from armpy.formats.recorded_model import NetworkModel
from armpy.formats.signatures import Signature

__all__ = ["Model", "ModelSource", "NetworkModel", "Signature", "TensorSpec", "read_model"]
