"""Model files: each format turns a file and its input shapes into a network."""

from armpy.formats.model import Model, NetworkModel, TensorSpec
from armpy.formats.reading import ModelSource, read_model

__all__ = ["Model", "ModelSource", "NetworkModel", "TensorSpec", "read_model"]
