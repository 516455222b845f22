"""CpuRef: the basic form of each layer in NumPy, short enough to read as its definition.

`backend.py` holds the table of layers. The other modules follow the families of `armpy.layers`.
"""

from armpy_reference.backend import ReferenceBackend

__all__ = ["ReferenceBackend"]
